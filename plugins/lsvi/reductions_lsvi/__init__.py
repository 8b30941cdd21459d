"""LSVI-UCB and, with ordered objectives, lexicographic linear RL."""

from reductions.plugin import hookimpl

from .oracle import LSVI

API = 1


@hookimpl
def reductions_oracles() -> list[type]:
    return [LSVI]
