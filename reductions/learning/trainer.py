"""Oracles with a training loop of their own: a Gymnasium environment in, a policy out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array, Floats, Ints
from ..task import Answer, Run, Task
from .interface import Context, Sampler
from .loop import open_world

Network = Callable[[Array], Array]  # from n observations to n actions, or (n, actions) probabilities

CHOICE = 400_000  # steps, at most, for choosing the start budget


class Trainer(Sampler):
    """The environment's observations are flat vectors that hold the step and the budget, where those matter."""

    observations = ("discrete", "vector")

    def length(self, context: Context) -> int:
        """Steps after which an episode is truncated, where there is no horizon."""
        return 1000

    def train(self, make: Callable[[], Any], context: Context, report: Callable[[str], bool]) -> Network:
        """Train on environments from `make`, for about `context.episodes` episodes, seeded by `context.random`.

        Call `report` with a line of progress now and then, and stop when it returns True: time is up.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class Encoding:
    """One-hot or flat observation, then the step and the budget, each from -1 to 1, where they exist."""

    n_states: int | None
    width: int
    horizon: int | None
    n_budgets: int

    @classmethod
    def of(cls, context: Context) -> "Encoding":
        width = context.n_states or int(context.observation_space.shape[0])
        return cls(context.n_states, width, context.horizon, context.budgets.n if context.budgets else 0)

    @property
    def size(self) -> int:
        return self.width + bool(self.horizon) + bool(self.n_budgets)

    def __call__(self, step: int, observations: Array, budgets: Ints) -> Array:
        out = np.zeros((len(observations), self.size), np.float32)
        if self.n_states:
            out[np.arange(len(out)), observations] = 1
        else:
            out[:, : self.width] = observations
        if self.horizon:
            out[:, self.width] = 2 * step / self.horizon - 1
        if self.n_budgets:
            out[:, -1] = 2 * budgets / max(self.n_budgets - 1, 1) - 1
        return out


@dataclass(frozen=True)
class Encoded:
    """A trainer's network, as a behaviour."""

    function: Network
    encode: Encoding

    def __call__(self, step: int, observations: Array, budgets: Ints) -> Array:
        return np.asarray(self.function(self.encode(step, observations, budgets)))


@dataclass(frozen=True)
class Training:
    oracle: Trainer

    def solve(self, task: Task, run: Run) -> Answer:
        from .environment import Augmented

        context, world = open_world(task, self.oracle, run)
        encode, length = Encoding.of(context), self.oracle.length(context)

        def report(text: str) -> bool:
            run.progress(text)
            return run.expired

        network = self.oracle.train(lambda: Augmented(task, context, encode, length), context, report)
        try:
            behaviour = world.prepare(_offered(Encoded(network, encode), context))
            return Answer(world.policy(behaviour, _budget(world, behaviour, context)))
        finally:
            world.close()


def _offered(behaviour: Encoded, context: Context) -> Any:
    """As in training, an action that is not offered stands for the first that is."""
    offered = context.offered
    if offered is None or offered.all():
        return behaviour

    def mended(step: int, states: Array, budgets: Ints) -> Array:
        decided, rows, first = (
            behaviour(step, states, budgets),
            np.arange(len(states)),
            offered[states].argmax(axis=1),
        )
        if decided.ndim == 1:
            return np.where(offered[states, decided], decided, first)
        kept = decided * offered[states]
        kept[rows, first] += (decided - kept).sum(axis=1)
        return np.asarray(kept)

    return mended


def _budget(world: Any, behaviour: Any, context: Context) -> int:
    """argmax of b + V(start, b), with V from rollouts: halve the candidates as their estimates sharpen."""
    budgets, horizon = context.budgets, context.horizon or 1
    if budgets is None:
        return 0
    left = budgets.starts[np.unique(np.linspace(0, len(budgets.starts) - 1, 256).round().astype(int))]
    episodes = min(context.episodes, CHOICE // horizon) // max(1, int(np.ceil(np.log2(len(left)))))
    while len(left) > 1:
        each = max(2, episodes // len(left))
        batch = world.roll(behaviour, np.repeat(left, each), horizon, 1)
        payoffs: Floats = budgets.payoff[batch.next_budget[batch.last]].reshape(len(left), each)
        totals = budgets.grid.budgets(budgets.low + left) + budgets.scale * payoffs.mean(axis=1)
        left = left[np.argsort(-totals)[: (len(left) + 1) // 2]]
    return int(left[0])
