"""A task as a Gymnasium environment, for an oracle with a training loop of its own.

This module imports Gymnasium, so it is itself imported only when a trainer runs.
"""

from typing import Any

import gymnasium
import numpy as np

from ..arrays import Array, owners
from ..bellman.support import Support
from ..models.simulator import saved_state
from ..models.tabular import Tabular
from ..task import Task
from .interface import Context
from .setting import pair_table, scaled_weights
from .simulators import observed, performed
from .trainer import Encoding


class TableEnvironment(gymnasium.Env):  # type: ignore[type-arg]
    """A table, one step at a time. It pays the vector of the model's rewards."""

    def __init__(self, model: Tabular) -> None:
        self.model, self.support, self.pairs = model, Support(model, None), pair_table(model)
        self.observation_space = gymnasium.spaces.Discrete(model.n_states)
        self.action_space = gymnasium.spaces.Discrete(len(model.actions))
        self.paid = np.column_stack([self.support.row_reward({name: 1}) for name in model.rewards])
        self.totals = np.cumsum(self.support.probability) - owners(self.support.first_row)
        self.s = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.s = int(np.searchsorted(np.cumsum(self.model.start)[:-1], self.np_random.random(), "right"))
        return self.s, {"action_mask": self.pairs[self.s] >= 0}

    def step(self, action: Any) -> Any:
        pair = self.pairs[self.s, action]
        pair = (
            pair if pair >= 0 else self.model.first_pair[self.s]
        )  # one that is not offered is the first that is
        first, end = self.support.first_row[pair : pair + 2]
        row = first + np.searchsorted(self.totals[first : end - 1], self.np_random.random(), "right")
        self.s = int(self.support.successor[row])
        return (
            self.s,
            self.paid[row],
            bool(self.model.ends[self.s]),
            False,
            {"action_mask": self.pairs[self.s] >= 0},
        )


class Augmented(gymnasium.Wrapper):  # type: ignore[type-arg]
    """The step and the budget in a flat observation, with one scaled reward to maximise.

    With a budget, each episode draws its start budget uniformly, unless `options={"budget": k}` gives it, and
    only the last step pays. Reaching the horizon terminates; with no horizon, only a time limit truncates.
    """

    def __init__(self, task: Task, context: Context, encode: Encoding, length: int) -> None:
        model = task.model
        super().__init__(TableEnvironment(model) if isinstance(model, Tabular) else model.make())
        self.context, self.encode, self.length = context, encode, context.horizon or length
        self.weights = scaled_weights(task)[:, 0]
        self.column = list(model.rewards).index(context.budgets.grid.reward) if context.budgets else 0
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (encode.size,), np.float32)
        self.steps = self.budget = 0

    def _observe(self, observation: Any, step: int, budget: int) -> Array:
        seen = np.array([observed(self.env.observation_space, observation)])
        return np.asarray(self.encode(step, seen, np.array([budget]))[0])

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        observation, info = self.env.reset(seed=seed)
        budgets, self.steps = self.context.budgets, 0
        if budgets:
            self.budget = int((options or {}).get("budget", self.np_random.choice(budgets.starts)))
        return self._observe(observation, 0, self.budget), info

    def _convert(self, outcome: Any) -> tuple[Any, int]:
        observation, paid, terminated, truncated, info = outcome
        paid, budgets, budget = np.asarray(paid, float).reshape(-1), self.context.budgets, self.budget
        truncated, reward = truncated or self.steps + 1 >= self.length, float(paid @ self.weights)
        if self.context.horizon:
            terminated, truncated = terminated or truncated, False
        if budgets:
            budget = int(budgets.after(budget, budgets.shifts(self.steps, paid[self.column])))
            reward = float(budgets.payoff[budget]) if terminated else 0.0
        seen = self._observe(observation, self.steps + 1, budget)
        return (seen, reward, bool(terminated), bool(truncated and not terminated), info), budget

    def step(self, action: Any) -> Any:
        outcome, self.budget = self._convert(self.env.step(performed(self.env.action_space, action)))
        self.steps += 1
        return outcome

    def draw(self, action: Any) -> Any:
        """What `step` might return, without moving: a second outcome of the same state and action."""
        restore = saved_state(self.env)
        outcome = self.env.unwrapped.step(performed(self.env.action_space, action))
        restore()
        return self._convert(outcome)[0]
