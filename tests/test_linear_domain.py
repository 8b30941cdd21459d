"""The linear domain is linear, has ties, and has the trade-off that it states."""

import numpy as np
import pytest

import reductions as rd

SHAPES = ["states=40", "states=27,objectives=3,rungs=2", "states=13,objectives=1,rungs=4,moves=3"]


def dense(options):
    """The model, P (states, actions, states) and R (states, actions, objectives)."""
    model = rd.load(f"builtin:linear,{options}")
    pair = np.repeat(np.arange(model.n_pairs), np.diff(model.first_row))
    P = np.zeros((model.n_pairs, model.n_states))
    P[pair, model.successor] = model.probability
    R = np.column_stack([np.bincount(pair, model.probability * model.row_rewards(r)) for r in model.rewards])
    shape = (model.n_states, len(model.actions), -1)
    return model, P.reshape(shape), R.reshape(shape)


def losses(P, R, horizon, discount):
    """By plain induction: what each action loses in Q against the lexicographic best; and the values."""
    value, found = np.zeros((len(P), R.shape[-1])), []
    for _ in range(horizon):
        q = R + discount * P @ value
        kept = np.ones(q.shape[:2], bool)
        for each in np.moveaxis(q, -1, 0):
            kept &= each >= np.where(kept, each, -np.inf).max(axis=1, keepdims=True) - 1e-12
        value = q[np.arange(len(q)), kept.argmax(axis=1)]
        found.append(value[:, None] - q)
    return np.array(found), value


@pytest.mark.parametrize("options", SHAPES)
def test_laws_and_rewards_are_linear_in_the_features(options):
    model, P, R = dense(options)
    phi = model.given["features"].reshape(model.n_pairs, -1)
    targets = np.concatenate([P, R], axis=-1).reshape(model.n_pairs, -1)
    assert np.allclose(phi @ np.linalg.lstsq(phi, targets)[0], targets, atol=1e-12)
    assert np.linalg.matrix_rank(targets) == phi.shape[1] < model.n_states
    assert np.allclose(P.sum(axis=-1), 1) and model.start.sum() == pytest.approx(1)
    assert P.max(axis=(0, 1)).min() > 0 and np.linalg.norm(phi, axis=1).max() <= 1


@pytest.mark.parametrize("options", SHAPES[:2])
@pytest.mark.parametrize(("trade_off", "discount"), [(0, 1), (0.3, 1), (1, 0.8), (7, 1)])
def test_the_trade_off_holds_and_is_tight(options, trade_off, discount):
    model, P, R = dense(f"{options},trade_off={trade_off},seed=3")
    loss, _ = losses(P, R, 6, discount)
    for i in range(1, R.shape[-1]):
        gain, earlier = -loss[..., i], loss[..., :i].max(axis=-1)
        assert (gain <= trade_off * earlier + 1e-11).all()
        assert (gain[earlier > 1e-6] / earlier[earlier > 1e-6]).max() == pytest.approx(trade_off, abs=1e-6)
    for name in model.rewards:  # so a learner's scaling changes nothing
        low, high = model.reward_range(name)
        assert low > -1e-12 and high == 1


def test_each_objective_halves_the_ties():
    _, P, R = dense(SHAPES[1])
    tied = np.logical_and.accumulate(np.abs(losses(P, R, 5, 1)[0]) < 1e-12, axis=-1)
    assert (tied.sum(axis=2) == [4, 2, 1]).all()


def test_the_greedy_policy_is_not_optimal():
    _, P, R = dense(SHAPES[0])
    first_step = losses(P, R, 5, 1)[0][-1, :, :, 0]
    assert first_step[np.arange(len(P)), R[..., 0].argmax(axis=1)].max() > 0.01


def test_the_planner_agrees():
    model, P, R = dense(SHAPES[1])
    objectives = [rd.Objective(name=name) for name in model.rewards]
    solution = rd.solve(rd.Problem(model=model, criterion=rd.Finite(horizon=4), objectives=objectives))
    assert [each.value for each in solution.objectives] == pytest.approx(model.start @ losses(P, R, 4, 1)[1])


def test_misspecification_moves_the_features_alone_and_by_at_most_epsilon():
    exact, P, R = dense(SHAPES[0])
    model, same_P, same_R = dense(f"{SHAPES[0]},misspecification=0.1")
    assert np.array_equal(P, same_P) and np.array_equal(R, same_R)
    phi, noisy = (each.given["features"].reshape(model.n_pairs, -1) for each in (exact, model))
    P, R = P.reshape(model.n_pairs, -1), R.reshape(model.n_pairs, -1)
    assert np.abs(noisy @ np.linalg.lstsq(phi, P)[0] - P).sum(axis=1).max() / 2 <= 0.1 + 1e-12
    assert np.abs(noisy @ np.linalg.lstsq(phi, R)[0] - R).max() <= 0.1 + 1e-12
    assert np.abs(noisy @ np.linalg.lstsq(noisy, R)[0] - R).max() > 0.02


@pytest.mark.parametrize(
    ("options", "why"),
    [("states=8", "at least as many states"), ("states=1000000", "past the limit"), ("rungs=1", "rungs")],
)
def test_refusals(options, why):
    with pytest.raises(rd.InputError, match=why):
        rd.load(f"builtin:linear,{options}")
