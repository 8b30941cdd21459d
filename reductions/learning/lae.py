"""Lexicographic action elimination (LAE), and the staged rule that is built on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Bools, Ints
from ..errors import InputError
from .rule import Estimates, Rule, best, highest


def lae(q: Any, width: Any, trade_off: float, offered: Any = True) -> Bools:
    """The actions that survive elimination, for Q-values of shape (..., actions, objectives).

    `width` (beta W) bounds the error of each Q-value. `trade_off` (lambda) bounds what an action gains on a
    later objective per unit that it loses on an earlier one. Objective i = 1, 2, ... keeps the actions
    within (2 + 4 lambda + ... + 4 lambda^(i-1)) width of the best that remains.
    """
    q = np.asarray(q, float)
    if q.ndim < 2 or not q.size or not np.isfinite(q).all() or not (trade_off >= 0 and np.min(width) >= 0):
        raise InputError(
            "lae takes finite Q-values (actions, objectives), and a width and trade-off of at least 0"
        )
    kept, factor = np.broadcast_to(offered, q.shape[:-1]), 2.0
    for i in range(q.shape[-1]):
        kept = kept & (q[..., i] >= highest(q[..., i], kept) - factor * np.asarray(width))
        factor += 4 * trade_off ** (i + 1)
    return kept


@dataclass(frozen=True)
class StagedRule(Rule):
    """At stage s, play an action wider than 2^-s if there is one; else eliminate at that width, and go on."""

    trade_off: float
    episodes: int

    def explore(self, estimates: Estimates) -> Ints:
        e, least = estimates, self.episodes**-0.5
        norm = np.broadcast_to(e.width, e.q.shape).max(axis=-1) / e.beta
        kept = np.broadcast_to(e.offered, norm.shape)
        choice, stage = np.full(norm.shape[:-1], -1), 0.5
        while (choice < 0).any():
            widest = highest(norm, kept)[..., 0]
            last = best(e.q[..., -1], lae(e.q, e.beta * least, self.trade_off, kept))
            now = np.where(widest <= least, last, np.where(widest > stage, best(norm, kept), -1))
            choice = np.where(choice < 0, now, choice)
            kept, stage = lae(e.q, e.beta * stage, self.trade_off, kept), stage / 2
        return choice

    def recommend(self, estimates: Estimates) -> Ints:
        return self.explore(estimates)
