"""Each set's worst case against a convex program."""

import cvxpy as cp
import numpy as np
import pytest
from reference import load
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

import reductions as rd

SETS = {
    rd.TV: (0.0, 0.03, 0.4, 1.0),
    rd.Contamination: (0.0, 0.2, 1.0),
    rd.Interval: (0.01, 0.2, 1.0),
    rd.Chi2: (0.01, 0.5, 30.0),
    rd.KL: (0.001, 0.3, 2.0, 9.0),
    rd.Wasserstein: (0.05, 1.5, 100.0),
    rd.DoubleSampling: (0.1, 0.5),
}


def program(kind, p, z, radius):
    n, q = len(p), cp.Variable(len(p), nonneg=True)
    if kind is rd.Wasserstein:
        flow = cp.Variable((n, n), nonneg=True)
        distance = np.abs(np.arange(n)[:, None] - np.arange(n))
        within = [cp.sum(flow, 1) == p, cp.sum(flow, 0) == q, cp.sum(cp.multiply(flow, distance)) <= radius]
    elif kind is rd.DoubleSampling:  # nature picks the chance that the first of two draws is kept
        keep, pairs = cp.Variable((n, n)), np.outer(p, p)
        within = [
            keep + keep.T == 1,
            cp.abs(keep - 0.5) <= radius,
            q == 2 * cp.sum(cp.multiply(pairs, keep), 1),
        ]
    else:
        within = {
            rd.TV: lambda: [cp.norm1(q - p) <= 2 * radius],
            rd.Contamination: lambda: [q >= (1 - radius) * p],
            rd.Interval: lambda: [cp.abs(q - p) <= radius],
            rd.Chi2: lambda: [cp.norm2(cp.multiply(q - p, p**-0.5)) <= radius**0.5],
            rd.KL: lambda: [cp.sum(cp.rel_entr(q, p)) <= radius],
        }[kind]()
    return cp.Problem(cp.Minimize(z @ q), [cp.sum(q) == 1, *within]).solve(cp.CLARABEL)


def one_step(p, z, uncertainty):
    model = load([(-1, "go", t, p[t], z[t]) for t in range(len(p))])
    return rd.solve(rd.Problem(model=model, criterion=rd.Finite(horizon=1), uncertainty=uncertainty))


@pytest.mark.parametrize("kind", SETS)
@pytest.mark.parametrize("n", [2, 5, 12, 60])
def test_worst_case_matches_a_convex_program(kind, n):
    rng = np.random.default_rng(n)
    for radius in SETS[kind]:
        p = rng.dirichlet(np.ones(n))
        z = rng.integers(0, 4, n) * 1.0 if rng.random() < 0.4 else rng.normal(size=n)
        assert one_step(p, z, kind(radius=radius)).value == pytest.approx(
            program(kind, p, z, radius), abs=2e-6
        )


@pytest.mark.parametrize("radius", [1e-14, 1e-6, 0.5, 20.0, 60.0])
@pytest.mark.parametrize("rare", [0.3, 1e-9, 1e-30])
def test_kl_and_chi2_at_the_edges(radius, rare):
    p, z = np.array([rare, 0.6 * (1 - rare), 0.4 * (1 - rare)]), np.array([-5.0, 1.0, 1.001])

    def dual(log_t):
        t = np.exp(np.longdouble(log_t))
        y = z - p @ z
        spread = np.log1p(p @ np.expm1(-t * y)) if t < 1 else logsumexp(-float(t) * y, b=p)
        return float((spread + radius) / t - p @ z)

    grid = np.linspace(-20, 30, 501)
    near = grid[np.argmin([dual(x) for x in grid])]
    truth = max(-minimize_scalar(dual, bounds=(near - 0.1, near + 0.1), options={"xatol": 1e-12}).fun, -5)
    assert one_step(p, z, rd.KL(radius=radius)).value == pytest.approx(truth, abs=1e-11)

    moved = min(rare + np.sqrt(radius * rare * (1 - rare)), 1)  # the closed form for two outcomes
    assert one_step([rare, 1 - rare], [0.0, 1.0], rd.Chi2(radius=radius)).value == pytest.approx(
        1 - moved, abs=1e-14
    )


ROAMING = [(0, "go", 1, 0.5, 1.0), (0, "go", 1, 0.5, 3.0), (1, "go", 1, 1.0, 0.0), (4, "go", 4, 1.0, -10.0)]


@pytest.mark.parametrize(
    ("uncertainty", "value"),
    [
        # From state 0 the outcomes are worth 1 and 3; state 4, at the worst listed reward, 1 - 10.
        (rd.TV(radius=0.1, support="all"), 0.5 * 1 + 0.4 * 3 + 0.1 * -9),
        (rd.Contamination(radius=0.1, support="all"), 0.9 * 2 + 0.1 * -9),
        (rd.Wasserstein(radius=0.3, support="all"), 0.9 * 1 + 0.1 * -9),
        (rd.TV(radius=0.1), 0.6 * 1 + 0.4 * 3),
    ],
)
def test_support_all_reaches_unlisted_states(uncertainty, value):
    problem = rd.Problem(model=load(ROAMING), criterion=rd.Finite(horizon=2), uncertainty=uncertainty)
    assert rd.solve(problem).value == pytest.approx(value)


def test_an_impossible_row_counts_only_with_support_all():
    model = load([("s", "go", "t", 1.0, 1.0), ("s", "go", "f", 0.0, -100.0)])
    for support, value in [("nominal", 1), ("all", 0.8 - 20)]:
        problem = rd.Problem(
            model=model, criterion=rd.Finite(horizon=1), uncertainty=rd.TV(radius=0.2, support=support)
        )
        assert rd.solve(problem).value == pytest.approx(value)


def test_radii_by_pair():
    rows = [("s", a, "s", 0.5, r, rho) for a, rho in [("a", 0.4), ("b", 0.1)] for r in (0.0, 1.0)]
    plain = load([row[:5] for row in rows])
    for model, uncertainty in [
        (load(rows, ("reward", "rho")), rd.TV(column="rho")),
        (plain, rd.TV(radius=[0.4, 0.1])),
        (plain, rd.TV(radius=[[0.4, 0.1]])),
        (plain, rd.TV(radius={("s", "a"): 0.4, ("s", "b"): 0.1})),
    ]:
        solution = rd.solve(rd.Problem(model=model, criterion=rd.Average(), uncertainty=uncertainty))
        assert (solution.value, solution.policy.act("s")) == (pytest.approx(0.4), "b")
    with pytest.raises(rd.InputError, match="state 's', action 'b'.*between 0 and 1"):
        rd.solve(rd.Problem(model=plain, criterion=rd.Average(), uncertainty=rd.TV(radius=[0.4, 1.1])))


def test_equal_rows_are_one_outcome():
    split = [("s", "a", "t", 0.25, 0.0)] * 2 + [("s", "a", "t", 0.25, 1.0)] * 2
    problem = rd.Problem(
        model=load(split), criterion=rd.Finite(horizon=1), uncertainty=rd.Interval(radius=0.1)
    )
    assert rd.solve(problem).value == pytest.approx(0.4)
