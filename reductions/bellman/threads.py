"""Runs a kernel over a range in pieces: threads share them, and Ctrl-C is heard between them."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")

SHARED = 300_000  # outcomes below which waking a thread costs more than it saves
PIECE = 1_500_000


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "reductions")  # one for each process, since a fork keeps no threads


def spread(kernel: Callable[[int, int], T], items: int, work: float, threads: int) -> list[T]:
    """The results of kernel(begin, end) over pieces of range(items), whose whole cost is `work` outcomes."""
    if work < SHARED:
        return [kernel(0, items)]
    pieces = min(items, threads * (1 + int(work // (PIECE * threads))))
    ends = [items * piece // pieces for piece in range(pieces + 1)]
    if threads == 1:
        return list(map(kernel, ends, ends[1:]))
    return list(_pool(threads, os.getpid()).map(kernel, ends, ends[1:]))
