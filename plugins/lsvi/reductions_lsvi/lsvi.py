"""Least-squares value iteration with an elliptical bonus.

Backwards from the last step, regress r + V(next) on the features for each objective, and let the host's
rule pick the action through which V is backed up. The bonus is beta sqrt(phi U^-1 phi). The bonuses of
later steps are regressed apart, as a width W, so that with one objective Q + W is the optimistic Q of
LSVI-UCB.
"""

import math
from dataclasses import dataclass

import numpy as np

from reductions.plugin import (
    Agent,
    Array,
    Batch,
    Behaviour,
    Bools,
    Context,
    Estimates,
    Floats,
    InputError,
    Ints,
    Starts,
)

from .features import Features
from .oracle import LSVI
from .regression import Design, Regression

NUMBERS = 25_000_000  # the most in one array, of which a step holds about ten
UNSEEN = 1 + 1e-6  # a larger norm is less than one sample's worth: the value could be anything
ALL = np.ones((1, 1), bool)  # every action is offered
NOISE, RARE, COMMON = 0.9, 0.05, 0.05  # the practical beta's constants: see `Fit.widths`


@dataclass(frozen=True)
class Fit:
    """One step's regressions, and how they turn features into actions."""

    options: LSVI
    context: Context
    episodes: int
    samples: int
    root: Floats  # U^-1 = root' root
    rewards: Floats  # (2, 1, d, objectives): the weights of r and of r^2
    later: Floats  # (3, budgets, d, objectives): of the next state's V, V^2 and W
    span: Floats  # (budgets, 1, objectives): how far the targets spread
    limits: Floats  # (objectives, 2): of any value at this step

    def widths(self, norm: Floats, variance: Floats) -> tuple[Floats, float]:
        """beta times the norm; and the one beta, where all pairs and objectives share it."""
        o, d, horizon = self.options, len(self.root), self.context.horizon or 1
        if o.theoretical:
            noise = d * math.sqrt(math.log(2 * d * self.context.episodes * horizon / o.delta))
            beta = o.bonus * horizon * (noise + o.misspecification * math.sqrt(d * self.samples))
            return beta * norm, beta
        # The practical beta has the targets' own spread in place of d H, in both of its terms.
        log, bias = math.log(2 + self.episodes), o.misspecification * math.sqrt(self.samples / d)
        if self.context.rule.local:
            beta = o.bonus * (COMMON * math.sqrt(log) + bias) * (float(self.span.max()) or 1.0)
            return beta * norm, beta
        betas = NOISE * np.sqrt(log * variance) + self.span * (RARE * log * norm + bias)  # as in Bernstein's
        return o.bonus * betas * norm, 1.0

    def decide(self, design: Design, offered: Bools, exploring: bool) -> tuple[Ints, Floats, Floats]:
        """By (state, budget): the action; and by objective too, its Q and its width."""
        rule, discount, (low, high) = self.context.rule, self.context.discount, self.limits.T
        reward, reward2, value, value2, carried = (
            each for weights in (self.rewards, self.later) for each in design.predict(weights)
        )
        norm = design.norm[:, None, :, None]  # all axes are now (states, budgets, actions, objectives)
        variance = np.maximum(reward2 - reward**2, 0) + discount**2 * np.maximum(value2 - value**2, 0)
        own, beta = self.widths(np.minimum(norm, 2), variance)
        unseen = norm > UNSEEN
        q = np.where(unseen, low, np.clip(reward + discount * value, low, high))
        width = np.where(unseen, high - low, np.minimum(own + discount * np.maximum(carried, 0), high - low))
        shown = own if rule.local else width
        choose = rule.explore if exploring else rule.recommend
        action = choose(Estimates(q, shown, offered[:, None], max(self.episodes, 1), beta))
        at = (np.arange(len(q))[:, None], np.arange(q.shape[1]), action)
        return action, q[at], np.minimum(width[at], high - q[at])


class LeastSquares(Agent):
    def __init__(self, options: LSVI, context: Context) -> None:
        assert context.horizon and context.n_actions
        self.options, self.context, self.horizon, self.episodes = options, context, context.horizon, 0
        source = options.source(context.given)
        self.features = None if source is None else Features(source, context)
        self.n_budgets = context.budgets.n if context.budgets else 1
        self._check_memory()
        # Where the step does not matter, all steps share their samples.
        copies, ridge = 1 if context.stationary else self.horizon, float(options.theoretical)
        self.data = [Regression(context, self.features, ridge) for _ in range(copies)]
        self.final = np.zeros((self.n_budgets, context.n_objectives))  # the value once an episode is over
        left = np.cumsum(context.discount ** np.arange(self.horizon))[::-1]
        self.ranges = left[:, None, None] * context.reward_range  # of the value, by step
        self.pay = np.ptp(context.reward_range, axis=1)  # how much one step can matter
        if context.budgets:
            self.final[:, 0], self.ranges[:, 0] = context.budgets.payoff, context.value_range[0]
            self.pay[0] = np.ptp(context.value_range[0]) / self.horizon
        self.quiet = 0  # batches since one held something unseen
        self.plans: dict[bool, tuple[Behaviour, Fit]] = {}

    def _check_memory(self) -> None:
        c, d = self.context, self.features.d if self.features else 0
        pairs = (c.n_states or c.episodes * self.horizon) * (c.n_actions or 1)
        cells = self.n_budgets * c.n_objectives
        kept = d * max(pairs // 4, d * (1 if c.stationary else self.horizon), cells * self.horizon)
        if (size := max(pairs * cells, kept)) > NUMBERS:
            cure = "states" if c.n_states else "episodes"
            raise InputError(
                f"lsvi would need arrays of {size:,} numbers, past the limit of {NUMBERS:,}; use fewer "
                f"{cure}, features or budgets"
            )

    def batch_size(self, done: int) -> int:
        growth = self.options.growth
        growth = (0.05 if self.context.n_states else 0.25) if growth is None else growth
        # A long batch would spend itself on one new direction. There are only about d of them to find.
        return max(1, int(done * growth / (1 if self.quiet >= 5 else 8)))

    def update(self, batch: Batch) -> None:
        budgets = self.context.budgets
        self.quiet += 1
        for step, data in enumerate(self.data):
            rows = np.flatnonzero(batch.step % len(self.data) == step)
            shift = budgets.shifts(step, batch.paid[rows]) if budgets else 0 * rows
            if len(rows) and data.add(batch, rows, shift) > UNSEEN:
                self.quiet = 0
        self.episodes += int(batch.episode[-1]) + 1
        self.plans = {}

    def explore(self, start: Starts) -> Behaviour:
        return self._plan(True)[0]

    def policy(self, start: Starts) -> Behaviour:
        return self._plan(False)[0]

    def value(self, starts: Starts) -> Floats:
        return self._first(starts, True)

    def estimate(self, starts: Starts) -> Floats:
        return self._first(starts, False)

    def _first(self, starts: Starts, exploring: bool) -> Floats:
        fit, seen, offered = self._plan(exploring)[1], starts.observations, self.context.offered
        if offered is None:
            assert self.features
            distinct, seen = np.unique(seen, axis=0, return_inverse=True)
            _, q, width = fit.decide(Design.of(self.features(distinct), fit.root), ALL, exploring)
        else:
            _, q, width = fit.decide(self.data[0].design, offered, exploring)
        return np.asarray((q + exploring * width)[seen.ravel(), starts.budgets, 0])

    def _plan(self, exploring: bool) -> tuple[Behaviour, Fit]:
        """The backward pass: how to act, and the first step's fit."""
        if exploring in self.plans:
            return self.plans[exploring]
        offered, fits, actions = self.context.offered, list[Fit](), []
        later: tuple[Floats, Floats] | None = None  # the next step's Q and width
        for step in reversed(range(self.horizon)):
            data = self.data[step % len(self.data)]
            if offered is None and fits:  # outcomes do not repeat, so each sample's is valued
                design = data.design if self.context.stationary else Design.of(data.next, fits[0].root)
                later = fits[0].decide(design, ALL, exploring)[1:]
            fit = self._fit(step, data, later)
            if offered is None:
                fits.insert(0, fit)
            else:
                action, q, width = fit.decide(data.design, offered, exploring)
                actions.append(action)
                later = q, width
        behaviour = (
            Acting(fits, self.features, exploring) if self.features and fits else np.array(actions[::-1])
        )
        self.plans[exploring] = behaviour, fit
        return behaviour, fit

    def _fit(self, step: int, data: Regression, later: tuple[Floats, Floats] | None) -> Fit:
        budgets, c = self.context.budgets, self.context
        if (size := 3 * len(data.shift) * self.final.size) > NUMBERS:
            raise InputError(
                f"lsvi would need {size:,} targets, past the limit of {NUMBERS:,}; use fewer budgets"
            )
        after = budgets.after(np.arange(budgets.n), data.shift[:, None]) if budgets else data.shift[:, None]
        value = self.final[after]  # (outcomes, budgets, objectives)
        width = np.zeros_like(value)
        if later:
            going = np.flatnonzero(~data.ended)
            at = (data.next[going] if c.n_states else going)[:, None], after[going]
            value[going], width[going] = later[0][at], later[1][at]
        span = self.pay + (c.discount * np.ptp(value, axis=0) if len(value) else 0 * self.final)
        weights = data.solve(np.stack([value, value**2, width], axis=1)).transpose(1, 2, 0, 3)
        rewards = data.inverse(data.rewards).reshape(data.d, 2, 1, -1).transpose(1, 2, 0, 3)
        known = (self.options, c, self.episodes, data.n, data.root)
        return Fit(*known, rewards, weights, span[:, None], self.ranges[step])


@dataclass(frozen=True)
class Acting:
    """The policy, where observations are vectors."""

    fits: list[Fit]
    features: Features
    exploring: bool

    def __call__(self, step: int, observations: Array, budgets: Ints) -> Ints:
        fit = self.fits[step]
        actions = fit.decide(Design.of(self.features(observations), fit.root), ALL, self.exploring)[0]
        return np.asarray(actions[np.arange(len(budgets)), budgets])
