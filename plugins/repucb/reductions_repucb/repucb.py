"""Rep-UCB: fit a low-rank model by maximum likelihood, and plan in it with an elliptical bonus.

At each step the model is P(x' | x, a) = phi(x, a) . mu(x'), from a pair of decoders f and g and a table T:

    phi(x, a)[z] = T(z | f(x), a)        mu(x')[z] = rho(x') / rho(g = z) where g(x') = z, and else 0.

rho is the law of the next observations. For fixed decoders the likeliest T and rho are the frequencies, and
the log-likelihood is then, up to a constant, the sum of log T(reward, g(x') | f(x), a) - log rho(g(x')).
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from reductions.plugin import (
    Agent,
    Array,
    Batch,
    Behaviour,
    Context,
    Decoded,
    Experience,
    Floats,
    InputError,
    Ints,
    Learner,
    Samples,
    Starts,
)

PRACTICAL = 0.3  # alpha over the root of the log term, for values with the range of one step
ROUND = 8  # a round adds one part in this many to the episodes
LEVELS = 8  # of the reward that the likelihood tells apart
FEATURES = 50_000_000  # the most entries of phi at one step


class RepUCB(Learner):
    """Learns a representation by maximum likelihood, and explores with an elliptical bonus."""

    name = "repucb"
    criteria = ("finite",)
    observations = ("discrete", "vector")
    optimistic = budgets = True
    default_episodes = 20_000
    scale: float = Field(default=1.0, gt=0, le=1e6, description="multiplies alpha, the weight of the bonus")
    restarts: int = Field(
        default=2,
        ge=1,
        description="random decoders from which each fit climbs; as many as the class has make it exact",
    )
    delta: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="selects alpha and the ridge of the theory, for this chance of failure",
    )

    def lacks(self, given: Mapping[str, Any]) -> str | None:
        return None if "decoders" in given else "a model with decoders"

    def agent(self, context: Context) -> Agent:
        return LowRank(context, self)

    def restore(self, arrays: Mapping[str, Array]) -> Any:
        return Decoded.restore(arrays)


class Plan(NamedTuple):
    decoders: list[int]  # f, for each step
    actions: Ints  # (steps, labels, budgets)
    value: Floats  # at step 0, by label and budget


def entropy(counts: Array) -> Floats:
    """Minus the sum of n log n, over all axes but the last."""
    return np.asarray(-(counts * np.log(np.maximum(counts, 1))).reshape(-1, counts.shape[-1]).sum(axis=0))


def norms(phi: Floats, counts: Array, ridge: float) -> Floats:
    """For each row of phi, sqrt(phi' Sigma^-1 phi), where Sigma = ridge I + the sum of count phi phi'."""
    covariance = ridge * np.eye(phi.shape[1]) + phi.T @ (counts[:, None] * phi)
    return np.asarray(np.sqrt((phi.T * np.linalg.solve(covariance, phi.T)).sum(axis=0)))


class Likelihood:
    """Of one step's samples, as one decoder of the pair varies and the other is held."""

    def __init__(self, data: Experience, samples: Samples) -> None:
        self.data, self.samples = data, samples
        values, rank = np.unique(samples.reward + samples.shift, return_inverse=True)
        self.level = rank * LEVELS // max(len(values), LEVELS)

    def over_first(self, g: int) -> Floats:
        data, s = self.data, self.samples
        after = data.label(s.next_row, g)
        keys, group = np.unique(
            (s.action * LEVELS + self.level) * (data.labels + 1) + after, return_inverse=True
        )
        joint = data.tally(s.row, group, len(keys), s.count)
        by_action = np.unique(keys // (LEVELS * (data.labels + 1)), return_index=True)[1]
        margins = entropy(np.add.reduceat(joint, by_action)) + entropy(np.bincount(after, s.count)[:, None])
        return margins - entropy(joint)

    def over_second(self, f: int) -> Floats:
        """Up to a constant."""
        data, s, live = self.data, self.samples, self.samples.next_row >= 0
        cell = (data.label(s.row, f) * data.actions + s.action) * LEVELS + self.level
        keys, group = np.unique(cell[live], return_inverse=True)
        joint = data.tally(s.next_row[live], group, len(keys), s.count[live])
        return entropy(joint.sum(axis=0)) - entropy(joint)

    def climb(self, f: int) -> tuple[float, int, int]:
        """Maximise over each decoder in turn, until the likelihood stops rising."""
        while True:
            g = int(self.over_second(f).argmax())
            scores = self.over_first(g)
            if scores.max() <= scores[f] + 1e-6:
                return float(scores[f]), f, g
            f = int(scores.argmax())


class LowRank(Agent):
    """A round has one batch for each step. The model and the plan change between rounds."""

    def __init__(self, context: Context, options: RepUCB) -> None:
        self.context, self.options = context, options
        self.data = data = Experience(context)
        if data.offered.size * data.labels > FEATURES:
            raise InputError(
                f"{data.labels:,} states are too many for repucb's dense features; use ucbvi or golf"
            )
        self.pairs = [(0, 0)] * data.horizon  # the decoders f and g of each step
        self.probes = np.zeros((3, 0), np.int64)  # the step, row and action of each uniform action
        self.turn, self.size = 0, 1
        self.plan = self.induct(hopeful=True)
        self.final: Plan | None = None

    def batch_size(self, done: int) -> int:
        return self.size

    def explore(self, start: Starts) -> Behaviour:
        """Roll in with the plan, and take two uniform actions."""
        offered = self.data.offered
        chances = (self.plan.actions[..., None] == np.arange(self.data.actions)).astype(float)
        chances[self.turn : self.turn + 2] = (offered / offered.sum(axis=1, keepdims=True))[:, None]
        return self.data.behaviour(self.plan.decoders, chances)

    def update(self, batch: Batch) -> None:
        data, uniform = self.data, np.isin(batch.step, (self.turn, self.turn + 1))
        self.probes = np.hstack(
            [self.probes, np.array([batch.step, data.add(batch), batch.action])[:, uniform]]
        )
        self.turn, self.final = (self.turn + 1) % data.horizon, None
        if self.turn == 0:
            self.size = max(1, data.episodes // (ROUND * data.horizon))
            self.represent()
            self.plan = self.induct(hopeful=True)

    def represent(self) -> None:
        data = self.data
        for step in range(data.horizon if data.size > 1 else 0):
            if len(data.at(step).row):
                fresh = self.context.random.permutation(data.size)[: self.options.restarts].tolist()
                climbs = map(Likelihood(data, data.at(step)).climb, [self.pairs[step][0], *fresh])
                self.pairs[step] = max(climbs, key=lambda climb: climb[0])[1:]

    def bonus(self, step: int) -> Floats:
        """min(alpha |phi|, 2) in the norm of the inverse covariance, in units of the values' range."""
        data, options, (f, g), d = self.data, self.options, self.pairs[step], self.data.labels + 1
        s, (at, row, action) = data.at(step), self.probes
        cell = data.label(s.row, f) * data.actions + s.action
        phi = np.bincount(cell * d + data.label(s.next_row, g), s.count, data.offered.size * d).reshape(-1, d)
        phi = phi / np.maximum(phi.sum(axis=1, keepdims=True), 1)
        probed = np.bincount(data.label(row, f) * data.actions + action, (at == step) | data.pooled, len(phi))
        log = math.log(data.size**2 * data.horizon * (2 + data.episodes) / (options.delta or 1))
        alpha, ridge = PRACTICAL * math.sqrt(log) / data.horizon, 1.0
        if options.delta:
            alpha, ridge = math.sqrt((data.actions + d**2) * log), d * log
        return np.minimum(options.scale * alpha * norms(phi, probed, ridge), 2).reshape(-1, 1, data.actions)

    def induct(self, hopeful: bool) -> Plan:
        data, decoders, actions = self.data, [f for f, _ in self.pairs], list[Ints]()
        value, span = np.tile(data.end, (data.labels, 1)), data.ceiling - data.floor or 1.0
        bonus: Floats | float = 0.0
        for step in reversed(range(data.horizon)):
            s, (f, g) = data.at(step), self.pairs[step]
            after = data.label(s.next_row, g)
            if data.size > 1 and step + 1 < data.horizon:
                # The integral of mu(x')[z] V(x'), where V reads x' through the next step's f.
                overlap = np.zeros((data.labels + 1,) * 2)
                np.add.at(overlap, (after, data.label(s.next_row, decoders[step + 1])), s.count)
                value = overlap[:-1, :-1] @ value / np.maximum(overlap[:-1].sum(axis=1, keepdims=True), 1)
            count, mean = data.means(s, f, *data.outcomes(s, after, value))
            if hopeful and not (data.pooled and actions):
                bonus = span * self.bonus(step)
            untried = data.ceiling + 2 * span if hopeful else data.floor
            ties, value = data.best(np.where(count > 0, mean + bonus, untried))
            actions.append((ties * (1 + count)).argmax(axis=2))
        return Plan(decoders, np.array(actions[::-1]), value)

    def recommendation(self) -> Plan:
        """The best policy in the model of all the samples, with no bonus."""
        if self.final is None:
            self.represent()
            self.final = self.induct(hopeful=False)
        return self.final

    def policy(self, start: Starts) -> Behaviour:
        return self.data.behaviour(*self.recommendation()[:2])

    def value(self, starts: Starts) -> Floats:
        return self.data.start_values(starts, self.plan.decoders[0], self.plan.value)

    def estimate(self, starts: Starts) -> Floats:
        plan = self.recommendation()
        return self.data.start_values(starts, plan.decoders[0], plan.value)
