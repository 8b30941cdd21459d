"""GOLF: optimism over a class of value functions."""

from reductions.plugin import hookimpl

from .golf import Golf

API = 1


@hookimpl
def reductions_oracles() -> list[type]:
    return [Golf]
