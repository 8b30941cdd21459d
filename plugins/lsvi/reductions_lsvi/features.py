"""The user's feature map, checked. Features of n observations are an array (n, actions, d)."""

from typing import Any

import numpy as np

from reductions.plugin import Array, Context, Floats, InputError

DIMENSION = 4000  # a Gram matrix of this size takes seconds to invert


class Features:
    """From an array over numbered states, or from a function of observations."""

    def __init__(self, source: Any, context: Context) -> None:
        self.source, self.n_actions, self.d = source, context.n_actions, 0
        self.table: Floats | None = None
        if context.n_states:
            given = source(np.arange(context.n_states)) if callable(source) else source
            self.table = self._checked(given, context.n_states)
        elif not callable(source):
            raise InputError("lsvi: observations are vectors here, so features must be a function of them")
        else:
            space = context.observation_space
            self(np.clip(np.zeros((1, *space.shape), space.dtype), space.low, space.high))

    def __call__(self, observations: Array) -> Floats:
        if self.table is not None:
            return np.asarray(self.table[observations])
        return self._checked(self.source(observations), len(observations))

    def _checked(self, given: Any, n: int) -> Floats:
        wanted = f"(observations, actions, d) = ({n}, {self.n_actions}, {self.d or 'd'})"
        try:
            features = np.asarray(given, float)
        except (TypeError, ValueError):
            raise InputError(
                f"lsvi: features must be numbers, of shape {wanted}; give them from Python"
            ) from None
        self.d = self.d or (features.shape[-1] if features.ndim else 0)
        if features.shape != (n, self.n_actions, self.d) or not self.d:
            raise InputError(f"lsvi: features have shape {features.shape}; give {wanted}")
        if self.d > DIMENSION:
            raise InputError(f"lsvi: {self.d:,} features are past the limit of {DIMENSION:,}; use fewer")
        if not np.abs(features).max() < 1e50:
            raise InputError("lsvi: a feature is missing, infinite or beyond 1e50; give finite numbers")
        return features
