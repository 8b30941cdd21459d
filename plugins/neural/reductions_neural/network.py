"""An actor and a critic as NumPy arrays. Acting needs no JAX, whose calls cost far more than these products."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from reductions.plugin import Array, InputError

Weights = dict[str, Any]  # "actor.w0", "actor.b0", ..., "critic.b2", "log_std"

LAYERS = 3
REACH = 10.0  # standard deviations at which a normalised observation is clipped
ASCENTS = 2  # gradient steps of an attack


def forward(weights: Weights, name: str, x: Any, tanh: Callable[[Any], Any] = np.tanh) -> list[Any]:
    """Each layer's output, for NumPy or JAX arrays."""
    outputs = []
    for i in range(LAYERS):
        x = x @ weights[f"{name}.w{i}"] + weights[f"{name}.b{i}"]
        x = tanh(x) if i < LAYERS - 1 else x
        outputs.append(x)
    return outputs


def _orthogonal(rows: int, columns: int, random: np.random.Generator) -> Array:
    q, r = np.linalg.qr(random.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))
    return np.ascontiguousarray(q if rows >= columns else q.T)


@dataclass(eq=False)
class Network:
    """Called on observations, it gives the likeliest actions."""

    weights: Weights
    inputs: Array  # the mean and the standard deviation of each observation
    actions: Array  # the centre and the half-width of each continuous action; empty where they are discrete
    returns: Array  # the mean and the standard deviation of returns, in which the critic answers

    @classmethod
    def new(cls, inputs: int, space: Any, width: int, random: np.random.Generator) -> "Network":
        actions = np.zeros((2, 0))
        if not hasattr(space, "n"):
            bounded = space.bounded_below & space.bounded_above
            low, high = np.where(bounded, space.low, -1.0).ravel(), np.where(bounded, space.high, 1.0).ravel()
            actions = np.array([high / 2 + low / 2, high / 2 - low / 2])
        weights = {"log_std": np.zeros(actions.shape[1])}
        for name, outputs, last in (("actor", actions.shape[1] or space.n, 0.01), ("critic", 1, 0.0)):
            for i, (rows, columns) in enumerate(pairwise((inputs, width, width, outputs))):
                gain = np.sqrt(2) if i < LAYERS - 1 else last
                weights[f"{name}.w{i}"] = gain * _orthogonal(rows, columns, random)
                weights[f"{name}.b{i}"] = np.zeros(columns)
        weights = {name: array.astype(np.float32) for name, array in weights.items()}
        return cls(weights, np.array([[0], [1]], np.float32).repeat(inputs, axis=1), actions, np.zeros(2))

    def arrays(self) -> dict[str, Array]:
        return {**self.weights, "inputs": self.inputs, "actions": self.actions, "returns": self.returns}

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> "Network":
        weights = dict(arrays)
        try:
            scales = [weights.pop(name) for name in ("inputs", "actions", "returns")]
            network = cls(weights, *scales)
            network(network.inputs), network.values(network.inputs)
        except (KeyError, ValueError, TypeError, IndexError) as error:
            raise InputError(
                f"these arrays are not a network ({error!r}); give those that it saved"
            ) from None
        return network

    @property
    def discrete(self) -> bool:
        return not self.actions.size

    def normalised(self, observations: Array) -> Array:
        mean, deviation = self.inputs
        return np.asarray(((observations - mean) / deviation).clip(-REACH, REACH), np.float32)

    def output(self, x: Array) -> Array:
        """Logits, or the means of the actions with their bounds at -1 and 1, for normalised observations."""
        return np.asarray(forward(self.weights, "actor", x)[-1])

    def sample(self, x: Array, random: np.random.Generator) -> Array:
        out = self.output(x)
        if self.discrete:
            return np.asarray((out + random.gumbel(size=out.shape)).argmax(axis=1))
        return np.asarray(
            out + np.exp(self.weights["log_std"]) * random.standard_normal(out.shape, np.float32)
        )

    def in_units(self, actions: Array) -> Array:
        return actions if self.discrete else np.asarray(self.actions[0] + self.actions[1] * actions)

    def likeliest(self, x: Array) -> Array:
        out = self.output(x)
        return self.in_units(out.argmax(axis=1) if self.discrete else out)

    def __call__(self, observations: Array) -> Array:
        return self.likeliest(self.normalised(observations))

    def values(self, observations: Array) -> Array:
        standard = forward(self.weights, "critic", self.normalised(observations))[-1][:, 0]
        return np.asarray(self.returns[0] + self.returns[1] * standard)

    def standardise(self, targets: Array) -> Array:
        """Targets as the critic must answer them. Its scale follows theirs, and its values do not change."""
        (mean, deviation), weights = self.returns.tolist(), self.weights
        # It shrinks slowly, so that one batch of nearly equal returns does not blow up the last layer.
        centre, spread = float(targets.mean()), max(float(targets.std()), 0.95 * deviation, 1e-6)
        weights["critic.w2"] = weights["critic.w2"] * (deviation / spread)
        weights["critic.b2"] = (weights["critic.b2"] * deviation + mean - centre) / spread
        self.returns = np.array([centre, spread])
        return np.asarray((targets - centre) / spread)

    def attacked(self, x: Array, radius: float | Array, random: np.random.Generator) -> Array:
        """A point within `radius` of x, in each coordinate, at which the actor's output is far from that at x.

        From a random corner of the box, go to the corner that the gradient of the squared distance points at.
        That distance is convex where the actor is linear, so each such step raises it.
        """
        clean, weights = self.output(x), self.weights
        slope = random.standard_normal(x.shape, np.float32)
        for _ in range(ASCENTS):
            *hidden, out = forward(weights, "actor", x + radius * np.sign(slope))
            slope = out - clean
            if self.discrete:  # a shift of all logits changes nothing
                slope -= slope.mean(axis=1, keepdims=True)
            for i in reversed(range(LAYERS)):
                slope = slope @ weights[f"actor.w{i}"].T * (1 - hidden[i - 1] ** 2 if i else 1)
        return np.asarray(x + radius * np.sign(slope))
