"""Tabular Q-learning, for one objective or several in order."""

from reductions.plugin import hookimpl

from .qlearning import QLearning

API = 1


@hookimpl
def reductions_oracles() -> list[type]:
    return [QLearning]
