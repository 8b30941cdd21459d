"""Radii that hold the true law with a given confidence, from how often each pair was logged."""

import math

import numpy as np

from ..arrays import Floats, owners
from ..models.tabular import Tabular


def possible_outcomes(model: Tabular) -> int:
    """k, for one pair: every state, times every reward where the log shows that rewards are random.

    Counting only the outcomes seen, or only the successors, would not cover the truth.
    """
    pair = owners(model.first_row)
    if len(np.unique(pair.astype(np.int64) * model.n_states + model.successor)) == len(pair):
        return max(model.n_states, 2)
    paid = np.unique(np.column_stack([pair, *map(model.row_rewards, model.rewards)]), axis=0)
    return model.n_states * max(int(np.bincount(paid[:, 0].astype(int)).max()), 2)


def tv_radii(model: Tabular, confidence: float, outcomes: int) -> Floats:
    """From P(|q - p|_1 > e) <= 2^k exp(-N e^2 / 2), and a union over the pairs."""
    assert model.counts is not None
    pairs = int(np.count_nonzero(model.action >= 0))
    exponent = outcomes * math.log(2) + math.log(pairs / (1 - confidence))
    return np.asarray(np.minimum(0.5 * np.sqrt(2 * exponent / model.counts), 1.0))
