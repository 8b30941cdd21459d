"""Lexicographic action elimination and the staged rule, against plain loops and their guarantees."""

import numpy as np
import pytest

import reductions as rd
from reductions.learning.lae import StagedRule
from reductions.plugin import Estimates


def by_hand(q, width, trade_off, kept):
    for i in range(len(q[0])):
        margin = (2 + sum(4 * trade_off**j for j in range(1, i + 1))) * width
        top = max(q[a][i] for a in kept)
        kept = [a for a in kept if q[a][i] >= top - margin]
    return kept


def staged_by_hand(q, norm, beta, trade_off, episodes, kept):
    """The actions that the paper allows, and the survivors."""
    stage = 1
    while True:
        if all(norm[a] <= episodes**-0.5 for a in kept):
            kept = by_hand(q, beta * episodes**-0.5, trade_off, kept)
            return kept, kept
        if wide := [a for a in kept if norm[a] > 2**-stage]:
            return wide, kept
        kept, stage = by_hand(q, beta * 2**-stage, trade_off, kept), stage + 1


def traded(rng, states, actions, objectives, trade_off):
    """Losses against action 0, with ties, such that no gain exceeds the trade-off times an earlier loss."""
    shape = (states, actions, objectives)
    loss = rng.exponential(1, shape) * 10.0 ** rng.integers(-2, 1, shape) * (rng.random(shape) < 0.6)
    for i in range(1, objectives):
        loss[..., i] -= trade_off * loss[..., :i].max(axis=-1)
    loss[:, 0] = 0
    return loss


def offers(rng, *shape):
    offered = rng.random(shape) < 0.7
    offered[..., -1] = True
    return offered


def test_the_papers_example():
    assert rd.lae([[5, 5, 5], [1, 5, 5], [4, 10, 1]], 0.5, 5).tolist() == [True, False, True]


@pytest.mark.parametrize("trade_off", [0, 0.5, 3])
def test_many_states_at_once_each_with_its_width(trade_off):
    rng = np.random.default_rng(0)
    q, width, offered = rng.random((20, 3, 6, 3)), rng.random((20, 3, 1)) ** 3 / 4, offers(rng, 20, 3, 6)
    kept = rd.lae(q, width, trade_off, offered)
    for at in np.ndindex(20, 3):
        expected = by_hand(q[at], width[at][0], trade_off, np.flatnonzero(offered[at]))
        assert np.flatnonzero(kept[at]).tolist() == expected


@pytest.mark.parametrize("trade_off", [0.5, 4])
def test_the_optimum_survives_errors_within_the_width(trade_off):
    rng = np.random.default_rng(1)
    loss = traded(rng, 3000, 6, 3, trade_off)
    q = 0.02 * rng.choice([-0.999, 0.999], loss.shape) - loss
    assert rd.lae(q, 0.02, trade_off)[:, 0].all()
    assert not rd.lae(q, 0.02, trade_off / 4)[:, 0].all()


def test_no_width_is_the_lexicographic_maximum():
    q = np.random.default_rng(2).integers(0, 2, (100, 8, 4))
    for rows, kept in zip(q.tolist(), rd.lae(q, 0, 1e200), strict=True):
        assert kept.tolist() == [row == max(rows) for row in rows]


@pytest.mark.parametrize(
    "arguments",
    [
        ([1, 2], 1, 1),
        ([[]], 1, 1),
        ([[1, 2], [3]], 1, 1),
        ([[np.nan]], 1, 1),
        ([[1]], -1, 1),
        ([[1]], np.nan, 1),
        ([[1]], 1, -1),
        ([[1]], 1, np.inf),
        ([[1]], 1, "much"),
        ([[1], [2]], [1, 2, 3], 1),
        ([[1], [2]], 1, 1, [True] * 3),
    ],
)
def test_bad_input(arguments):
    with pytest.raises(rd.InputError, match="lae takes"):
        rd.lae(*arguments)


@pytest.mark.parametrize("episodes", [1, 50, 10_000])
def test_the_staged_rule_does_what_the_paper_allows(episodes):
    rng = np.random.default_rng(3)
    q, offered = rng.random((300, 2, 5, 2)) / 4, offers(rng, 300, 1, 5)
    norm = 2 ** -(rng.uniform(-1, 7, (300, 1, 1, 1)) + rng.uniform(0, 2, (300, 1, 5, 1)))
    rule, estimates = StagedRule(0.7, episodes), Estimates(q, 0.3 * norm, offered, beta=0.3)
    explored, recommended = rule.explore(estimates), rule.recommend(estimates)
    for s, b in np.ndindex(300, 2):
        allowed, kept = staged_by_hand(
            q[s, b], norm[s, 0, :, 0], 0.3, 0.7, episodes, np.flatnonzero(offered[s])
        )
        assert explored[s, b] in allowed
        assert recommended[s, b] in kept


@pytest.mark.parametrize("trade_off", [0, 1, 10])
def test_exact_values_give_the_optimum_however_wide_they_are_said_to_be(trade_off):
    rng = np.random.default_rng(4)
    loss = traded(rng, 500, 6, 3, trade_off)[:, ::-1]
    estimates = Estimates(-loss, rng.random((500, 6, 1)), np.ones(6, bool))
    chosen = StagedRule(trade_off, 1000).recommend(estimates)
    assert not loss[np.arange(500), chosen].any()
