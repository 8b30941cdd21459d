"""All that a plugin needs of the host. Importing it compiles nothing."""

from .arrays import Array, Bools, Floats, Ints
from .bellman.mdp import MDP
from .domains.base import Domain
from .errors import InputError
from .formats.base import Format, Sheet
from .hookspecs import hookimpl
from .jit import compiled
from .planner.base import Plan, Planner
from .risks import UtilityRisk
from .solver import Oracle, Reduction, Solver
from .task import Answer, Bounds, Goal, Run, Task
from .uncertainty.sets import Uncertainty

__all__ = [
    "MDP", "Answer", "Array", "Bools", "Bounds", "Domain", "Floats", "Format", "Goal", "InputError", "Ints",
    "Oracle", "Plan", "Planner", "Reduction", "Run", "Sheet", "Solver", "Task", "Uncertainty", "UtilityRisk",
    "compiled", "hookimpl",
]  # fmt: skip
