"""Natural policy gradient, from samples and exact."""

from reductions.plugin import hookimpl

from .exact import ExactNPG
from .sampled import NPG

API = 1


@hookimpl
def reductions_oracles() -> list[type]:
    return [NPG, ExactNPG]
