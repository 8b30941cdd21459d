"""A model that can only be sampled: a Gymnasium or MO-Gymnasium environment."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import InputError

PROBE = 3000  # random steps that show what rewards an environment pays, if it does not say


@dataclass(frozen=True, eq=False, repr=False)
class Simulator:
    """`make` returns a new environment. One that pays a vector has a name in `rewards` for each entry."""

    make: Callable[[], Any]
    rewards: Sequence[str] = ("reward",)
    pays: Mapping[str, Sequence[float]] | None = None  # by reward: its possible values, where they are few
    ranges: Mapping[str, tuple[float, float]] | None = None  # by reward: its least and greatest value
    given: Mapping[str, Any] = field(default_factory=dict)  # what learners may know, such as "features"
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Simulator: {self.spaces[0]} to {self.spaces[1]}>"

    @cached_property
    def spaces(self) -> tuple[Any, Any]:
        """Of observations and of actions."""
        env = self.make()
        env.close()
        return env.observation_space, env.action_space

    @cached_property
    def _probed(self) -> Floats:
        env, paid = self.make(), []
        env.reset(seed=0)
        env.action_space.seed(0)
        for _ in range(PROBE):
            _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            paid.append(self.checked(reward))
            if terminated or truncated:
                env.reset()
        env.close()
        return np.array(paid)

    def checked(self, reward: Any) -> Floats:
        vector = np.asarray(reward, float).reshape(-1)
        if len(vector) != len(self.rewards) or not np.abs(vector).max() < 1e100:
            raise InputError(
                f"the environment paid {reward!r}; it must pay {len(self.rewards)} finite number(s)"
            )
        return vector

    def reward_values(self, name: str) -> Floats:
        """Values that the reward takes, with 0, which is what the end of an episode pays."""
        if self.pays and name in self.pays:
            return np.unique([*self.pays[name], 0.0])
        seen = self._probed[:, list(self.rewards).index(name)]
        return np.unique([*seen, *(self.ranges or {}).get(name, ()), 0.0])

    def reward_range(self, name: str) -> tuple[float, float]:
        values = (
            (*self.ranges[name], 0.0) if self.ranges and name in self.ranges else self.reward_values(name)
        )
        return float(min(values)), float(max(values))


def saved_state(env: Any) -> Callable[[], None]:
    """A function that puts the environment back in its present state, without rewinding its randomness."""
    core = env.unwrapped
    if hasattr(core, "get_state") and hasattr(core, "set_state"):
        state = copy.deepcopy(core.get_state())
        return lambda: core.set_state(copy.deepcopy(state))
    if hasattr(core, "set_state") and hasattr(core, "data"):  # MuJoCo
        position, velocity = core.data.qpos.copy(), core.data.qvel.copy()
        return lambda: core.set_state(position, velocity)
    names = [name for name in ("s", "state", "steps_beyond_terminated") if hasattr(core, name)]
    if not {"s", "state"} & set(names):
        raise InputError(
            "this needs a simulator that can be set to a state; give the environment get_state() and "
            "set_state(state)"
        )
    kept = {name: copy.deepcopy(getattr(core, name)) for name in names}
    return lambda: vars(core).update(copy.deepcopy(kept))
