"""The interval rule: ordered objectives with no known trade-off."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats, Ints
from .rule import Estimates, Rule, best, highest


@dataclass(frozen=True)
class IntervalRule(Rule):
    """Keep an action while its interval reaches the best one's, objective by objective."""

    slacks: tuple[float, ...]  # for each objective, what one step may give up

    def _survivors(self, q: Floats, width: Floats, kept: Bools, i: int) -> Bools:
        return kept & (
            q[..., i] + width[..., i] >= highest(q[..., i] - width[..., i], kept) - self.slacks[i] - 1e-12
        )

    def explore(self, estimates: Estimates) -> Ints:
        q, width = estimates.q, np.broadcast_to(estimates.width, estimates.q.shape)
        kept, levels = np.broadcast_to(estimates.offered, q.shape[:-1]), []
        for i in range(q.shape[-1]):
            levels.append(best(q[..., i] + width[..., i], kept))
            kept = self._survivors(q, width, kept, i)
        # Optimism on the last objective alone would never sharpen an earlier one's best action, and so
        # never eliminate by it. Play that action while it is wider than episode^(-1/3).
        choice = levels[-1]
        for i in reversed(range(q.shape[-1] - 1)):
            wide = np.take_along_axis(width[..., i], levels[i][..., None], -1)[
                ..., 0
            ] > estimates.episode ** (-1 / 3)
            choice = np.where(wide, levels[i], choice)
        return choice

    def recommend(self, estimates: Estimates) -> Ints:
        q, width = estimates.q, np.broadcast_to(estimates.width, estimates.q.shape)
        kept = np.broadcast_to(estimates.offered, q.shape[:-1])
        for i in range(q.shape[-1] - 1):
            kept = self._survivors(q, width, kept, i)
        return best(q[..., -1], kept)
