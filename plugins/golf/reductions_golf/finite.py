"""GOLF itself, over a finite class of Q-functions for each step.

loss[step][f, g] sums (f(x, budget, a) - reward - max g(x', budget'))^2, for g of the next step. A sequence
of functions is kept if, at every step, its loss is within beta of the least that any f has against the same g.
The constraints link neighbours only, so a backward pass finds the kept sequences without listing them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reductions.plugin import Agent, Array, Batch, Behaviour, Bools, Context, Floats, InputError, Ints, Starts

Members = Sequence[Sequence[Callable[..., Any]]]

LOSSES = 50_000_000  # the most entries of all loss tables
BLOCK = 4_000_000  # values held at once


def survivors(excess: Sequence[Floats], beta: float) -> list[Bools]:
    """For each step, which (f, g) begin a kept sequence from there on. The last step has one g, the end."""
    alive, links = np.ones(1, bool), []
    for table in reversed(excess):
        links.append((table <= beta) & alive)
        alive = np.asarray(links[-1].any(axis=1))
    return links[::-1]


@dataclass(frozen=True)
class Functions:
    """The user's class, checked, and in the learner's units."""

    members: Members
    context: Context

    def __call__(self, step: int, which: int, observations: Array, budgets: Ints) -> Floats:
        context, rule = self.context, self.context.budgets
        left = rule.grid.budgets(rule.low + budgets) if rule else np.zeros(len(budgets))
        q = np.asarray(self.members[step][which](observations, left))
        if (
            q.shape != (len(left), context.n_actions)
            or q.dtype.kind not in "biuf"
            or not (abs(q * 1.0) < 1e100).all()
        ):
            raise InputError(
                f"golf: functions[{step}][{which}] must return finite numbers of the shape (n, {context.n_actions})"
            )
        offered = True if context.offered is None else context.offered[observations]
        return np.where(offered, q / context.units[0], -np.inf)


@dataclass(frozen=True)
class Greedy:
    functions: Functions
    chosen: list[int]

    def __call__(self, step: int, observations: Array, budgets: Ints) -> Array:
        return np.asarray(self.functions(step, self.chosen[step], observations, budgets).argmax(axis=1))

    def arrays(self) -> dict[str, Array]:
        raise InputError(
            f"this policy calls your functions, and cannot be saved; it plays numbers {self.chosen}"
        )


class ConfidenceSet(Agent):
    def __init__(self, context: Context, functions: Members, scale: float, delta: float) -> None:
        sizes = [len(members) for members in functions]
        if len(sizes) != context.horizon or not all(sizes):
            raise InputError(
                f"golf: functions must be {context.horizon} lists, one for each step, and none empty"
            )
        shapes = list(zip(sizes, [*sizes[1:], 1], strict=True))
        if (entries := sum(map(math.prod, shapes))) > LOSSES:
            raise InputError(
                f"golf: the loss tables would have {entries:,} entries, past the limit of {LOSSES:,}; give fewer "
                "functions, or decoders"
            )
        self.context, self.q = context, Functions(functions, context)
        self.end = context.budgets.payoff if context.budgets else np.zeros(1)
        self.loss = [np.zeros(shape) for shape in shapes]
        # Targets lie within `span`, so exp(2 (loss of Q* - loss of f) / span^2) is a supermartingale.
        span = np.ptp([*context.value_range[0], self.end[0]]) or 1.0
        self.beta = float(scale * span**2 / 2 * math.log(sum(sizes) / delta))

    def update(self, batch: Batch) -> None:
        for step, loss in enumerate(self.loss):
            rows = np.flatnonzero(batch.step == step)
            for first in range(0, len(rows), size := max(1, BLOCK // sum(loss.shape))):
                at = rows[first : first + size]
                now, taken = (batch.observation[at], batch.budget[at]), (np.arange(len(at)), batch.action[at])
                q = np.array([self.q(step, f, *now)[taken] for f in range(len(loss))])
                target = np.tile(self.end[batch.next_budget[at]], (loss.shape[1], 1))
                if (live := ~batch.last[at]).any():
                    then = batch.next_observation[at[live]], batch.next_budget[at[live]]
                    target[:, live] = [self.q(step + 1, g, *then).max(axis=1) for g in range(len(target))]
                target = batch.reward[at, 0] + self.context.discount * target
                loss += (q**2).sum(axis=1)[:, None] - 2 * q @ target.T + (target**2).sum(axis=1)

    def batch_size(self, done: int) -> int:
        return max(1, done // 20)

    def kept(self) -> list[Bools]:
        """Never empty: against any g, the best f is kept."""
        return survivors([loss - loss.min(axis=0) for loss in self.loss], self.beta)

    def start_values(self, starts: Starts, links: Bools) -> Floats:
        """(functions, starts); minus infinity for those that begin no kept sequence."""
        values = np.full((len(links), len(starts.budgets)), -np.inf)
        for f in np.flatnonzero(links.any(axis=1)).tolist():
            values[f] = self.q(0, f, starts.observations, starts.budgets).max(axis=1)
        return values

    def explore(self, start: Starts) -> Behaviour:
        links = self.kept()
        chosen = [int(self.start_values(start, links[0]).mean(axis=1).argmax())]
        for link in links[:-1]:  # every kept continuation has the same start value
            chosen.append(int(self.context.random.choice(np.flatnonzero(link[chosen[-1]]))))
        return Greedy(self.q, chosen)

    def value(self, starts: Starts) -> Floats:
        return np.asarray(self.start_values(starts, self.kept()[0]).max(axis=0))

    def fitted(self) -> list[int]:
        """The member of the set that has no excess loss at any step."""
        chosen = [0]
        for loss in reversed(self.loss):
            chosen.append(int(loss[:, chosen[-1]].argmin()))
        return chosen[:0:-1]

    def policy(self, start: Starts) -> Behaviour:
        return Greedy(self.q, self.fitted())

    def estimate(self, starts: Starts) -> Floats:
        return np.asarray(self.q(0, self.fitted()[0], starts.observations, starts.budgets).max(axis=1))
