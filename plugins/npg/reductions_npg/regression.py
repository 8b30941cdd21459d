"""The samples that NPG keeps, and the regression of Q-values on them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from reductions.plugin import Array, Batch, Context, Floats, InputError, Ints

CELLS = 50_000_000  # the most numbers in any one array

Features = Callable[[Array], Floats]  # from n observations to (n, actions, d)


class Samples:
    """Transitions between `points`, which are observations. The index len(points) is the episode's end.

    Numbered states keep every sample, with equal transitions merged. Vectors keep the latest `window`.
    """

    def __init__(self, context: Context, window: int) -> None:
        self.context, self.window = context, window
        self.points: Array = np.arange(context.n_states or 0)
        self.pair: Ints = np.zeros(0, np.int64)  # point * actions + action
        self.after: Ints = np.zeros(0, np.int64)
        self.sums = np.zeros((3, 0))  # of 1, of the reward, and of what moves the budget
        self._kept: list[Array] = []

    def add(self, batch: Batch) -> None:
        n, width, budgets = self.context.n_states, self.context.n_actions or 0, self.context.budgets
        sums = np.array([np.ones(len(batch)), batch.reward[:, 0], batch.paid * bool(budgets)])
        if not n:
            parts = [batch.observation, batch.next_observation, batch.action, batch.terminated, sums.T]
            if self._kept:
                parts = [np.concatenate(both) for both in zip(self._kept, parts, strict=True)]
            now, then, action, ended, sums = self._kept = [part[-self.window :] for part in parts]
            rows = np.arange(len(now))
            self.points, self.sums = np.concatenate([now, then]), sums.T
            self.pair, self.after = rows * width + action, np.where(ended, 2 * len(now), len(now) + rows)
            return
        pair = np.append(self.pair, batch.observation * width + batch.action)
        after = np.append(self.after, np.where(batch.terminated, n, batch.next_observation))
        sums = np.hstack([self.sums, sums])
        key = pair * (n + 1) + after
        if budgets:  # payments merge only within an eighth of the budget's grid
            cell = budgets.shifts(0, 8 * sums[2] / sums[0])
            key = key * (np.ptp(cell) + 1) + cell - cell.min()
        _, first, merged = np.unique(key, return_index=True, return_inverse=True)
        self.pair, self.after = pair[first], after[first]
        self.sums = np.array([np.bincount(merged, row) for row in sums])


class Regression:
    """Ridge regression on one-hot features: each pair's own mean.

    It takes and gives a column for each budget. `weight` samples of the value `prior` are the ridge.
    """

    def __init__(self, visits: Floats, weight: float) -> None:
        self.visits, self.weight = visits, weight

    def fit(self, sums: Floats, prior: float) -> Floats:
        """Coefficients, from the sum of each pair's targets."""
        return (sums + self.weight * prior) / (self.visits[:, None] + self.weight)

    def predict(self, coefficients: Floats) -> Floats:
        return coefficients


class LinearRegression(Regression):
    def __init__(self, visits: Floats, weight: float, phi: Floats) -> None:
        self.phi = phi = phi.reshape(len(visits), -1)
        unit = np.eye(phi.shape[1]) * ((phi**2).sum(axis=1).mean() or 1.0)
        ones = np.linalg.solve(phi.T @ phi + 1e-9 * unit, phi.sum(axis=0))  # phi @ ones is nearest to 1
        seen = np.flatnonzero(visits)
        self.inverse = np.linalg.inv(phi[seen].T * visits[seen] @ phi[seen] + weight * unit)
        self.pull = (weight * unit @ ones)[:, None]

    def fit(self, sums: Floats, prior: float) -> Floats:
        return np.asarray(self.inverse @ (self.phi.T @ sums + prior * self.pull))

    def predict(self, coefficients: Floats) -> Floats:
        return self.phi @ coefficients


def feature_map(source: Any, context: Context) -> Features:
    """A function that checks what it returns, from an array (states, actions, d) or a function."""
    actions = context.n_actions

    def checked(features: Any, n: int | None) -> Floats:
        try:
            phi = np.asarray(features, float)
        except (TypeError, ValueError):
            raise InputError("npg: the features must be numbers, in an array or from a function") from None
        if phi.ndim != 3 or phi.shape[:2] != (n, actions) or not phi.size:
            raise InputError(
                f"npg: the features have shape {phi.shape}; give ({n or 'states'}, {actions}, d): an array "
                "over numbered states, or a function of n observations that returns (n, actions, d)"
            )
        if not np.abs(phi).max() < 1e100:
            raise InputError("npg: some features are not finite; replace them")
        return phi

    if callable(source):
        return lambda observations: checked(source(observations), len(observations))
    table = checked(source, context.n_states)
    return lambda observations: table[observations]


def check_size(cells: int, what: str) -> None:
    if cells > CELLS:
        raise InputError(
            f"npg would keep {cells:,} {what}, past its limit of {CELLS:,}; use fewer features, a shorter "
            "horizon or a smaller window, or plan instead"
        )
