"""Ridge regressions on all samples so far, which share one Gram matrix U.

A target depends on its sample only through the reward and the outcome: the next observation, the budget's
shift, and whether the episode ended. So the sums of features for each outcome are enough, and where states
are numbered, a refit costs the same however many samples there are.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from reductions.plugin import Array, Batch, Context, Floats, Ints

from .features import Features

JITTER = 1e-9  # this share of U's diagonal is added to it, so that features may be redundant


@dataclass(frozen=True)
class Design:
    """Features of some observations. One-hot features of all states are never built: `phi` is None."""

    phi: Floats | None  # (n, actions, d)
    norm: Floats  # (n, actions): sqrt(phi U^-1 phi)

    @classmethod
    def of(cls, phi: Floats, root: Floats) -> "Design":
        whitened = phi.reshape(-1, len(root)) @ root.T
        return cls(phi, np.sqrt(np.einsum("ij,ij->i", whitened, whitened)).reshape(phi.shape[:2]))

    def predict(self, weights: Floats) -> Floats:
        """From (targets, budgets, d, objectives) to (targets, n, budgets, actions, objectives)."""
        found = weights if self.phi is None else self.phi.reshape(-1, weights.shape[2]) @ weights
        return found.reshape(*weights.shape[:2], *self.norm.shape, weights.shape[3]).swapaxes(1, 2)


class Regression:
    def __init__(self, context: Context, features: Features | None, ridge: float) -> None:
        assert context.n_actions
        self.features, self.ridge, self.n_states, self.n_actions = (
            features,
            ridge,
            context.n_states,
            context.n_actions,
        )
        self.d = d = features.d if features else (context.n_states or 0) * context.n_actions
        self.n, self.gram = 0, np.zeros((d, d) if features else d)
        self.rewards = np.zeros((d, 2 * context.n_objectives))  # sums of phi r and of phi r^2
        # For each outcome: the sum of phi, the shift, the end, and the next state or else its features.
        self.sums: Any = np.zeros((0, d)) if features else sparse.csr_array((0, d))
        self.shift, self.ended = np.zeros(0, np.int64), np.zeros(0, bool)
        self.next: Array = self.shift if self.n_states else np.zeros((0, self.n_actions, d))
        self._factor()

    def add(self, batch: Batch, rows: Ints, shift: Ints) -> float:
        """Takes in these rows. Returns the largest norm that one of them had before."""
        seen, action, reward, n = batch.observation[rows], batch.action[rows], batch.reward[rows], len(rows)
        after, ended, features = batch.next_observation[rows], batch.terminated[rows], self.features
        phi: Any
        if features is None:
            phi = sparse.csr_array(
                (np.ones(n), seen * self.n_actions + action, np.arange(n + 1)), (n, self.d)
            )
            widest = self.root[phi.indices].max()
            self.gram += np.bincount(phi.indices, minlength=self.d)
            self.sums = sparse.vstack([self.sums, phi], format="csr")
        else:
            phi = (
                features(seen)[np.arange(n), action]
                if features.table is None
                else features.table[seen, action]
            )
            widest = Design.of(phi[:, None], self.root).norm.max()
            self.gram += phi.T @ phi
            self.sums = np.vstack([self.sums, phi])
            after = after if self.n_states else features(after)
        self.n += n
        self.rewards += phi.T @ np.hstack([reward, reward**2])
        self.next, self.shift = np.concatenate([self.next, after]), np.append(self.shift, shift)
        self.ended = np.append(self.ended, ended)
        if self.n_states:
            self._merge(self.n_states)
        self._factor()
        return float(widest)

    def solve(self, targets: Floats) -> Floats:
        """U^-1 times the sum of phi y, for y by outcome: from (outcomes, ...) to (d, ...)."""
        flat = targets.reshape(len(targets), int(np.prod(targets.shape[1:])))
        return self.inverse(self.sums.T @ flat).reshape(self.d, *targets.shape[1:])

    def inverse(self, sums: Floats) -> Floats:
        root = self.root
        return np.asarray(root.T @ (root @ sums) if self.features else sums * root[:, None] ** 2)

    def _merge(self, n_states: int) -> None:
        keys = self.shift * (n_states + 1) + np.where(self.ended, n_states, self.next)
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        adder = sparse.csc_array(
            (np.ones(len(keys)), which, np.arange(len(keys) + 1)), (len(first), len(keys))
        )
        self.sums = adder.tocsr() @ self.sums
        self.next, self.shift, self.ended = self.next[first], self.shift[first], self.ended[first]

    def _factor(self) -> None:
        """Sets `root`, with U^-1 = root' root, and the `design` of all states, or else of all outcomes."""
        floor = self.ridge or 1e-100
        if self.features is None:
            self.root = (self.gram + floor) ** -0.5
            self.design = Design(None, self.root.reshape(-1, self.n_actions))
            return
        scale = (self.gram.diagonal() + floor) ** -0.5  # so that the features' units do not matter
        unit = self.gram * scale * scale[:, None]
        np.fill_diagonal(unit, 1 + JITTER)
        self.root = np.linalg.inv(np.linalg.cholesky(unit)) * scale
        self.design = Design.of(self.next if self.features.table is None else self.features.table, self.root)
