"""Robust natural actor-critic."""

from reductions.plugin import hookimpl

from .actor_critic import RNAC

API = 1


@hookimpl
def reductions_oracles() -> list[type]:
    return [RNAC]
