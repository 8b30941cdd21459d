import gymnasium as gym
import numpy as np
import pytest
from reductions_ucbvi import UCBVI
from reductions_ucbvi.ucbvi import Optimist
from reference import load

import reductions as rd
from reductions.testing import checks, problems


def finite(model, horizon, *objectives, discount=1.0):
    criterion = rd.Finite(horizon=horizon, discount=discount)
    return rd.Problem(
        model=model, criterion=criterion, objectives=objectives or [rd.Objective(name="reward")]
    )


def risky(risk, **options):
    return rd.Objective(name="reward", risk=risk, **options)


def assert_learns(problem, oracle=None, episodes=5000, seed=0):
    """The planner is the independent method: it sees the probabilities, and shares no code with the learner."""
    learned = rd.solve(problem, oracle or UCBVI(), episodes=episodes, seed=seed)
    best = [result.value for result in rd.solve(problem).objectives]
    assert [result.value for result in learned.objectives] == pytest.approx(best, rel=0.02)
    return learned


@pytest.mark.parametrize("check", checks(UCBVI()), ids=str)
def test_conformance(check):
    check()


@pytest.mark.parametrize(
    ("oracle", "risk", "optimum"),
    [
        (UCBVI(), rd.CVaR(level=0.5), 1.125),
        (UCBVI(), rd.MeanVariance(weight=1), 1.06640625),
        (UCBVI(bonus="hoeffding"), rd.CVaR(level=0.25), 0.75),
        (UCBVI(stationary=False), rd.CVaR(level=0.25), 0.75),
    ],
    ids=str,
)
def test_beats_every_markov_policy_on_the_two_step_example(oracle, risk, optimum):
    solution = rd.solve(finite(problems.two_step(), 2, risky(risk)), oracle, episodes=5000)
    assert solution.value == pytest.approx(optimum, abs=1e-4)


@pytest.mark.parametrize(
    ("objective", "discount"),
    [
        (risky(rd.CVaR(level=0.3), sense="min"), 1.0),
        (risky(rd.MeanCVaR(level=0.2, weight=0.5)), 1.0),
        (risky(rd.CVaR(level=0.3)), 0.8),
        (rd.Objective(name="reward"), 0.8),
    ],
)
def test_random_models(objective, discount):
    model = rd.load("builtin:garnet,states=6,actions=3,outcomes=3,rewards=integer,seed=1")
    assert_learns(finite(model, 4, objective, discount=discount))


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_ragged_actions_in_any_unit(unit):
    rows = [
        ("a", "stop", "end", 1, 1),
        ("a", "on", "b", 1, -1),
        ("b", "win", "end", 0.5, 8),
        ("b", "win", "a", 0.5, 0),
    ]
    model = load([(*row[:4], row[4] * unit) for row in rows])
    assert rd.solve(finite(model, 3), UCBVI(), episodes=1000).value == pytest.approx((-1 + 4 + 0.5) * unit)


@pytest.mark.parametrize("discount", [1.0, 0.5])
def test_the_best_mean_among_the_best_for_cvar(discount):
    """After the good draw the tail is out of reach, so only the mean can tell that gambling is better."""
    rows = [("a", "go", "b", 0.5, 0), ("a", "go", "b", 0.5, 8), ("b", "safe", "end", 1, 2)]
    model = load([*rows, ("b", "gamble", "end", 0.5, 0), ("b", "gamble", "end", 0.5, 6)])
    problem = finite(model, 2, risky(rd.CVaR(level=0.25)), rd.Objective(name="reward"), discount=discount)
    values = [result.value for result in rd.solve(problem, UCBVI(), episodes=3000).objectives]
    assert values == pytest.approx([2 * discount, 4 + 2.5 * discount], abs=0.01)


def test_opens_a_lock_that_random_actions_cannot():
    key = np.random.default_rng(0).integers(5, size=12)
    rows = [
        (s, a, s + 1 if a == key[s] else 12, 1, float(s == 11) if a == key[s] else 0.01)
        for s in range(12)
        for a in range(5)
    ]
    assert rd.solve(finite(load(rows), 12), UCBVI(), episodes=1000).value == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_finds_a_rare_jackpot(seed):
    model = load([("s", "sure", "s", 1, 3), ("s", "bet", "s", 0.05, 100), ("s", "bet", "s", 0.95, 0)])
    assert rd.solve(finite(model, 1), UCBVI(), episodes=3000, seed=seed).value == pytest.approx(5)


@pytest.mark.parametrize("bonus", ["bernstein", "hoeffding"])
def test_the_theoretical_bound_always_holds(bonus, monkeypatch):
    bounds, update = [], Optimist.update

    def watched(agent, batch):
        update(agent, batch)
        bounds.append(agent.plan("bound").value[0, 0])

    monkeypatch.setattr(Optimist, "update", watched)
    rd.solve(finite(problems.detour(), 4), UCBVI(bonus=bonus, delta=0.01), episodes=20_000)
    assert min(bounds) >= problems.DETOUR["finite"]
    assert bounds[-1] < bounds[0] - 0.5


def test_regret_under_cvar_is_sublinear():
    model = rd.load("builtin:garnet,states=5,actions=3,outcomes=3,rewards=integer")
    episode, regret = assert_learns(
        finite(model, 4, risky(rd.CVaR(level=0.25))), episodes=20_000
    ).regret.values()
    assert regret[-1] <= 10**0.6 * np.interp(2000, episode, regret)


class Clock(gym.Env):
    """One state, in which the action that pays changes with each step."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, float(action == self.time % 2), False, False, {}


def test_a_hidden_clock_needs_counts_for_each_step():
    problem = finite(rd.load(Clock()), 4)
    assert rd.solve(problem, UCBVI(stationary=False), episodes=200, trials=2).value == 4


def test_refuses_what_would_exhaust_memory():
    model = rd.load("builtin:garnet,states=1000,actions=10,outcomes=1")
    with pytest.raises(rd.InputError, match="past its limit"):
        rd.solve(finite(model, 2001), UCBVI(stationary=False))
