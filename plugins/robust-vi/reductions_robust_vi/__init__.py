"""Robust value iteration, and two baselines for the average reward."""

from reductions.plugin import hookimpl

from .baselines import RRVI, RVI
from .discounted import RobustVI

API = 1


@hookimpl
def reductions_oracles() -> list[type]:
    return [RobustVI, RVI, RRVI]
