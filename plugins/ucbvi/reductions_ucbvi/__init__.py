"""UCB-VI, with Hoeffding and Bernstein bonuses."""

from reductions.plugin import hookimpl

from .ucbvi import UCBVI

API = 1


@hookimpl
def reductions_oracles() -> list[type]:
    return [UCBVI]
