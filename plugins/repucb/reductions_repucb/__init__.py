"""Rep-UCB: a representation by maximum likelihood, and an elliptical bonus."""

from reductions.plugin import hookimpl

from .repucb import RepUCB

API = 1


@hookimpl
def reductions_oracles() -> list[type]:
    return [RepUCB]
