"""The interval rule: ordered objectives with no known trade-off."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Ints
from .rule import Estimates, Rule, best, highest

ROUND_OFF = 1e-12
CAUTION = 2.0  # exploring takes each interval as this much wider than recommending does
GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over (0, 1)


@dataclass(frozen=True)
class IntervalRule(Rule):
    """Keep an action while its interval reaches the best one's, objective by objective.

    The widths must grow with the logarithm of the episodes, or one unlucky sample can drop an action for good.
    """

    slacks: tuple[float, ...]  # for each objective, what one step may give up

    def explore(self, estimates: Estimates) -> Ints:
        """Be optimistic on one objective, among the actions that the earlier ones cannot rule out."""
        q, width = estimates.q, np.broadcast_to(estimates.width, estimates.q.shape)
        kept, turn = estimates.offered, _turn(estimates.episode, q.shape[-1])
        for i in range(turn):
            mean, margin = q[..., i], CAUTION * width[..., i]
            kept = kept & (mean + margin >= highest(mean - margin, kept) - self.slacks[i] - ROUND_OFF)
        return best(q[..., turn] + width[..., turn], kept)

    def recommend(self, estimates: Estimates) -> Ints:
        """The best lower bound on the last objective, among the actions that seem to tie on the others.

        Exploring leaves a bad action as soon as it is ruled out, so it stays just about ruled out. The test
        here is stricter, and such an action fails it by far. A lower bound keeps untried actions from winning.
        """
        q, width = estimates.q, np.broadcast_to(estimates.width, estimates.q.shape)
        kept = estimates.offered
        for i in range(q.shape[-1] - 1):
            mean, margin = q[..., i], width[..., i]
            surest = best(mean - margin, kept)[..., None]
            its_mean, its_margin = (np.take_along_axis(each, surest, -1) for each in (mean, margin))
            noise = np.hypot(margin, its_margin)  # of a difference between two estimates
            kept = kept & (mean >= its_mean - np.maximum(noise, self.slacks[i]) - ROUND_OFF)
        return best(q[..., -1] - width[..., -1], kept)


def _turn(episode: int, objectives: int) -> int:
    """The objective to explore for: the last, but in a share of about episode^(-1/3) an earlier one.

    Optimism on the last alone never samples an action that is better on an earlier objective and worse on the
    last, and so never eliminates by it. A whole episode has one turn, so that optimism reaches far states.
    """
    share = min(0.5, 5 * max(episode, 1) ** (-1 / 3))
    return min(int(episode * GOLDEN % 1 / share * (objectives - 1)), objectives - 1)
