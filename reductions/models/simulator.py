"""A model that can only be sampled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Simulator:
    make: Callable[[], Any]
    rewards: tuple[str, ...] = ("reward",)
    notes: tuple[str, ...] = ()
