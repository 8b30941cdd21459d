"""All that a plugin needs of the host. Importing it compiles nothing."""

from .arrays import Array, Bools, Floats, Ints
from .bellman.mdp import MDP
from .domains.base import Domain
from .errors import InputError
from .formats.base import Format, Sheet
from .hookspecs import hookimpl
from .jit import compiled
from .learning.interface import Agent, Batch, Behaviour, Budgets, Context, Learner, Starts
from .learning.latent import Decoded, Experience, Samples
from .learning.rule import Estimates, Rule
from .learning.trainer import Trainer
from .planner.base import Plan, Planner
from .risks import UtilityRisk
from .solver import Oracle, Reduction, Solver
from .task import Answer, Bounds, Goal, Run, Task
from .uncertainty.sets import Uncertainty

__all__ = [
    "MDP", "Agent", "Answer", "Array", "Batch", "Behaviour", "Bools", "Bounds", "Budgets", "Context",
    "Decoded", "Domain", "Estimates", "Experience", "Floats", "Format", "Goal", "InputError", "Ints",
    "Learner", "Oracle", "Plan", "Planner", "Reduction", "Rule", "Run", "Samples", "Sheet", "Solver",
    "Starts", "Task", "Trainer", "Uncertainty", "UtilityRisk", "compiled", "hookimpl",
]  # fmt: skip
