"""UCB-VI: backward induction on the empirical model, with a bonus that makes each value an upper bound."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from reductions.plugin import (
    Agent,
    Batch,
    Context,
    Estimates,
    Floats,
    InputError,
    Ints,
    Learner,
    Rule,
    Starts,
)

from .counts import Counts

LOG = 0.4  # times log(episodes), in place of the logarithm of the union bound
DOUBT = (
    0.03  # the weight of unseen outcomes in a recommendation: they are a reason to look, not to call a tie
)
CELLS = 20_000_000  # in the arrays of one step, at about 100 bytes each
WORK = 100_000  # cells of backward induction for each episode, past which it plans less often


class UCBVI(Learner):
    """Optimistic value iteration on counts, which every budget and step shares."""

    name = "ucbvi"
    criteria = ("finite",)
    optimistic = budgets = several_objectives = True
    bonus: Literal["bernstein", "hoeffding"] = Field(
        default="bernstein", description="bernstein follows the observed variance, and hoeffding the range"
    )
    scale: float = Field(default=1.0, gt=0, le=1e6, description="multiplies the bonus")
    delta: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="selects the theoretical constants, for bounds that fail with at most this probability",
    )
    stationary: bool = Field(
        default=True,
        description="whether steps share their counts; false for a simulator with a hidden clock",
    )

    def agent(self, context: Context) -> Agent:
        assert context.horizon and context.offered is not None
        copies = context.n_objectives * (context.budgets.n if context.budgets else 1)
        cells = context.offered.size * max(copies, 1 if self.stationary else context.horizon)
        if cells > CELLS:
            raise InputError(
                f"ucbvi would hold {cells:,} values at once, past its limit of {CELLS:,}; use a learner with "
                "features, such as lsvi, or plan"
            )
        return Optimist(self, context)


class Optimist(Agent):
    def __init__(self, options: UCBVI, context: Context) -> None:
        assert context.horizon and context.offered is not None
        self.options, self.context, self.horizon = options, context, context.horizon
        self.offered = context.offered
        self.counts = Counts(context, options.stationary and (context.stationary or bool(context.budgets)))
        # The values when an episode ends: (objectives, 1, budgets).
        self.end = np.zeros((context.n_objectives, 1, context.budgets.n if context.budgets else 1))
        if context.budgets:
            self.end[0] = context.budgets.payoff
        self.episodes, self.size = 0, 1
        self.plans: dict[str, tuple[Ints, Floats]] = {}

    def update(self, batch: Batch) -> None:
        size = int(batch.episode[-1]) + 1
        self.size = int(size / max(self.counts.add(batch), 0.5))  # so that no count much more than doubles
        self.episodes += size
        self.plans.clear()

    def batch_size(self, done: int) -> int:
        work = self.horizon * (self.offered.size + len(self.counts.keys) // 8) * self.end.size
        return max(1, min(self.size, done // 50), min(work // WORK, done // 5))

    def bonus(self, n: Floats, variance: Floats, span: Floats, headroom: Floats) -> Floats:
        """For a mean of n samples that lie within `span`, where an unseen outcome would add `headroom`."""
        options, log, factor = self.options, LOG * math.log(2 + self.episodes), 2.0
        if options.delta:  # a union bound over each cell, and each count that a pair can reach
            events = 2 * self.horizon**2 * self.offered.size * self.end.size * self.context.episodes
            # With these factors the bound grows with the next values, so that optimism passes down the steps.
            log, factor, headroom = math.log(events / options.delta), 16.0, 16 * span
        if options.bonus == "hoeffding":
            return np.asarray(options.scale * span * np.sqrt(log / (2 * n)))
        return np.asarray(options.scale * (np.sqrt(variance * (factor * log / n)) + headroom * (log / n)))

    def plan(self, purpose: Literal["explore", "recommend", "bound"]) -> tuple[Ints, Floats]:
        """The policy (steps, states, budgets), and the first objective's values at step 0."""
        if purpose == "bound" and len(self.end) == 1:
            purpose = "explore"
        if purpose not in self.plans:
            self.plans[purpose] = self.induct(purpose)
        return self.plans[purpose]

    def induct(self, purpose: str) -> tuple[Ints, Floats]:
        context, counts, (states, actions) = self.context, self.counts, self.offered.shape
        # A rule for several objectives may give up some of the first, so its bound has a pass of its own.
        rule, end = (Rule(), self.end[:1]) if purpose == "bound" else (context.rule, self.end)
        choose, doubt = (rule.recommend, DOUBT) if purpose == "recommend" else (rule.explore, 1.0)
        objectives, _, budgets = end.shape
        low, high = context.reward_range[:objectives].T[..., None, None]
        widest, ends = np.maximum(high, 0) - np.minimum(low, 0), np.ptp(end, axis=2, keepdims=True)
        value, upper = end.repeat(states + 1, axis=1), end.repeat(states + 1, axis=1)
        policy = np.empty((self.horizon, states, budgets), np.min_scalar_type(-actions))
        cells = np.arange(states * budgets).reshape(states, budgets)
        for step in reversed(range(self.horizon)):
            visits = counts.visits[0 if counts.shared else step, :, None]
            # Bounds on r + V', and the most that it is by the estimates alone.
            best = high + context.discount * upper.max(axis=(1, 2), keepdims=True)
            worst = low + context.discount * value.min(axis=(1, 2), keepdims=True)
            likely = high + context.discount * value.max(axis=(1, 2), keepdims=True)
            q, hope, square = counts.moments(step, value, upper)
            variance, headroom = np.maximum(square - hope**2, 0), doubt * np.maximum(likely - q, 0)
            span = widest * (self.horizon - step) + ends if self.options.delta else best - worst
            hope += self.bonus(np.maximum(visits, 1), variance, span, headroom)
            untried = visits[:, 0] == 0
            q[:, untried], hope[:, untried] = worst, 2 * best - worst + 1  # ahead of any tried action
            shaped = (
                x.reshape(objectives, actions, states, budgets).transpose(2, 3, 1, 0) for x in (q, hope - q)
            )
            policy[step] = chosen = choose(Estimates(*shaped, self.offered[:, None], 1 + self.episodes))
            at = chosen * cells.size + cells
            value[:, :-1] = q.reshape(objectives, -1).take(at, axis=1)
            upper[:, :-1] = np.minimum(hope.reshape(objectives, -1).take(at, axis=1), best)
        return policy if context.budgets else policy[..., 0], (value if purpose == "recommend" else upper)[0]

    def explore(self, start: Starts) -> Ints:
        return self.plan("explore")[0]

    def policy(self, start: Starts) -> Ints:
        return self.plan("recommend")[0]

    def value(self, starts: Starts) -> Floats:
        return np.asarray(self.plan("bound")[1][starts.observations, starts.budgets])

    def estimate(self, starts: Starts) -> Floats:
        return np.asarray(self.plan("recommend")[1][starts.observations, starts.budgets])
