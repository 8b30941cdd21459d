"""Features of an observation. The first is always the constant 1."""

import itertools
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from reductions.plugin import Array, Context, Floats

Kind: TypeAlias = Literal["one-hot", "random", "tiles", "fourier"]

TILINGS = 8
DENSE = 300  # up to this many features, dense matrices are faster than sparse ones


@dataclass(frozen=True, eq=False)
class Features:
    """Observations are first scaled into the unit cube. A numbered state is its own coordinate."""

    kind: str
    size: int  # without the constant
    scaling: Floats  # rows: the centre, the half-width, and whether the coordinate is unbounded
    matrix: Array  # what defines the features of this kind

    @classmethod
    def build(cls, kind: Kind, size: int, context: Context, seen: Array) -> Self:
        """`seen` gives the scale of coordinates that the observation space does not bound."""
        random, scaling = context.random, _scaling(context, seen)
        dimensions = scaling.shape[1]
        matrix: Array = np.zeros(0)
        if kind == "random" and context.n_states:
            matrix = random.random((context.n_states, size))
        elif kind == "random":  # frequencies, and in the last row phases
            frequencies = random.normal(0, 4 / np.sqrt(dimensions), (dimensions, size))
            matrix = np.vstack([frequencies, random.uniform(0, 2 * np.pi, size)])
        elif kind == "fourier":  # the whole-number frequencies with the least sums
            combine = itertools.combinations_with_replacement
            picks = (pick for total in itertools.count(1) for pick in combine(range(dimensions), total))
            matrix = np.array([np.bincount(p, minlength=dimensions) for p in itertools.islice(picks, size)]).T
        elif kind == "tiles":  # the hash of a tile, from its coordinates and its tiling
            matrix = random.integers(1, 2**31, dimensions + 1)
        return cls(kind, size, scaling, matrix)

    def __call__(self, observations: Array) -> Any:
        """A row for each observation; a SciPy matrix where there are many features and few are not 0."""
        if self.kind == "one-hot":
            return self._ones(observations[:, None])
        if self.kind == "random" and observations.ndim == 1:
            return np.column_stack([np.ones(len(observations)), self.matrix[observations]])
        centre, width, unbounded = self.scaling
        x = (observations.reshape(len(observations), -1) - centre) / width
        x = (np.where(unbounded, np.tanh(x), x.clip(-1, 1)) + 1) / 2
        if self.kind == "tiles":
            return self._ones(self._tiles(x))
        if self.kind == "random":
            columns = (1 + np.cos(x @ self.matrix[:-1] + self.matrix[-1])) / 2
        else:
            columns = np.cos(np.pi * x @ self.matrix)
        return np.column_stack([np.ones(len(x)), columns])

    def _tiles(self, x: Floats) -> Array:
        """Shifted grids. Their tiles are numbered where there are enough features, and else hashed."""
        dimensions, tiling = x.shape[1], np.arange(TILINGS)
        side = int((self.size / TILINGS) ** (1 / dimensions) + 1e-9)
        shift = np.outer(tiling, 2 * np.arange(dimensions) + 1) % TILINGS / TILINGS
        cell = (x[:, None] * (max(side, 5) - 1) + shift).astype(np.int64)
        if side >= 5:
            return np.asarray(cell @ side ** np.arange(dimensions) + tiling * side**dimensions)
        return np.asarray((cell @ self.matrix[:-1] + tiling * self.matrix[-1]) % (2**31 - 1) % self.size)

    def _ones(self, active: Array) -> Any:
        from scipy import sparse

        n, k = active.shape
        columns = np.column_stack([np.zeros(n, np.int64), active + 1])
        if self.size <= DENSE:
            cells = (np.arange(n)[:, None] * (self.size + 1) + columns).ravel()
            return np.bincount(cells, minlength=n * (self.size + 1)).reshape(n, -1).astype(float)
        layout = (np.ones(columns.size), columns.ravel(), np.arange(n + 1) * (k + 1))
        return sparse.csr_array(layout, shape=(n, self.size + 1))


def _scaling(context: Context, seen: Array) -> Floats:
    if context.n_states:
        return np.array([[(context.n_states - 1) / 2], [context.n_states / 2], [0]])
    low, high = (
        np.array(end, float) for end in (context.observation_space.low, context.observation_space.high)
    )
    unbounded = ~(high - low < 1e30)
    low[unbounded], high[unbounded] = (seen.mean(axis=0) + np.outer([-3, 3], seen.std(axis=0)))[:, unbounded]
    return np.array([(low + high) / 2, np.where(high > low, (high - low) / 2, 1.0), unbounded])
