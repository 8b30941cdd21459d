"""The losses and their descent. This is the only module that imports JAX."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from reductions.plugin import Array, InputError

from .network import Network, Weights, forward
from .rollouts import Experience

ADAM = optax.flatten(optax.chain(optax.clip_by_global_norm(0.5), optax.scale_by_adam(eps=1e-5)))


def likelihood(weights: Weights, x: Any, action: Any) -> tuple[Any, Any]:
    """The log-probability of each action and the policy's entropy, both up to a constant."""
    out, log_std = forward(weights, "actor", x, jnp.tanh)[-1], weights["log_std"]
    if log_std.size:
        return -(0.5 * ((action - out) * jnp.exp(-log_std)) ** 2 + log_std).sum(axis=1), log_std.sum()
    logs = jax.nn.log_softmax(out)
    return (logs * jax.nn.one_hot(action, out.shape[1])).sum(axis=1), -(jnp.exp(logs) * logs).sum(axis=1)


def loss(weights: Weights, data: dict[str, Any], bonus: float, clip: float | None) -> Any:
    """With a `clip` the gain is PPO's surrogate; with none, its gradient is REINFORCE's."""
    (log, entropy), advantage = likelihood(weights, data["shown"], data["action"]), data["advantage"]
    if clip is None:
        gain = log * advantage
    else:
        ratio = jnp.exp(jnp.minimum(log - data["log"], 20))
        gain = jnp.minimum(ratio * advantage, ratio.clip(1 - clip, 1 + clip) * advantage)
    error = forward(weights, "critic", data["x"], jnp.tanh)[-1][:, 0] - data["target"]
    return (data["share"] * (0.5 * error**2 - gain - bonus * entropy)).sum() / data["share"].sum()


@partial(jax.jit, static_argnames="clip")
def _descend(
    weights: Weights,
    moments: Any,
    data: dict[str, Any],
    rows: Any,
    rate: float,
    bonus: float,
    clip: float | None,
) -> Any:
    data = {**data, "log": likelihood(weights, data["shown"], data["action"])[0]}

    def step(carry: Any, some: Any) -> Any:
        weights, moments = carry
        gradient = jax.grad(loss)(weights, {name: a[some] for name, a in data.items()}, bonus, clip)
        direction, moments = ADAM.update(gradient, moments)
        return (jax.tree.map(lambda w, d: w - rate * d, weights, direction), moments), None

    return jax.lax.scan(step, (weights, moments), rows)[0]


class Descent:
    """Adam on a network's weights."""

    def __init__(self, network: Network, clip: float | None = None) -> None:
        shapes = jax.eval_shape(ADAM.init, network.weights)  # running it would compile each operation
        self.network, self.clip = network, clip
        self.moments = jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), shapes)

    def __call__(self, batch: Experience, rows: Array, rate: float, bonus: float) -> None:
        """One step for each row of `rows`, which index the batch. An index past its end counts for nothing."""
        network, advantage, n = self.network, batch.advantage, len(batch.advantage)
        data = {
            "x": batch.x,
            "shown": batch.shown,
            "action": batch.action,
            "advantage": (advantage - advantage.mean()) / (advantage.std() + 1e-8),
            "target": network.standardise(batch.target),
            "share": np.ones(n),
        }
        padding = (0, rows.max() + 1 - n)
        data = {name: np.pad(a, [padding] + [(0, 0)] * (a.ndim - 1)) for name, a in data.items()}
        data = {name: a.astype(np.float32) if a.dtype.kind == "f" else a for name, a in data.items()}
        found = _descend(network.weights, self.moments, data, rows, rate, bonus, self.clip)
        network.weights, self.moments = jax.device_get(found)
        if not all(np.isfinite(w).all() for w in network.weights.values()):
            raise InputError("the network's weights are no longer finite; lower the option `rate`")
