"""REINFORCE and PPO, in JAX, and the MuJoCo robots to try them on."""

from reductions.plugin import hookimpl

from .ppo import PPO
from .reinforce import Reinforce
from .robots import Hopper, Humanoid, Walker

API = 1


@hookimpl
def reductions_oracles() -> list[type]:
    return [Reinforce, PPO]


@hookimpl
def reductions_domains() -> list[type]:
    return [Hopper, Walker, Humanoid]
