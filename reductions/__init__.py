"""Robust, risk-averse and multi-objective sequential decisions, with proved bounds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import evaluate, oracle, solve, worst_case
    from .errors import InputError
    from .learning.lae import lae
    from .loading import load, load_policy, load_solution, save_model, save_policy, save_solution
    from .models.simulator import Simulator
    from .models.tabular import Tabular
    from .policy import Policy
    from .problem import Average, Discounted, Finite, Objective, Problem, Total
    from .reduce.average import AverageToDiscounted
    from .reduce.lexicographic import Lexicographic
    from .reduce.oce import OCE
    from .reduce.sampling import Sampling
    from .reduce.total import TotalToDiscounted
    from .risks import CVaR, Entropic, EVaR, MeanCVaR, MeanVariance, MonotoneMeanVariance, Utility
    from .solution import Solution
    from .uncertainty.sets import KL, TV, Chi2, Contamination, DoubleSampling, Interval, Wasserstein

__all__ = [
    "Average",
    "AverageToDiscounted",
    "CVaR",
    "Chi2",
    "Contamination",
    "Discounted",
    "DoubleSampling",
    "EVaR",
    "Entropic",
    "Finite",
    "InputError",
    "Interval",
    "KL",
    "Lexicographic",
    "MeanCVaR",
    "MeanVariance",
    "MonotoneMeanVariance",
    "OCE",
    "Objective",
    "Policy",
    "Problem",
    "Sampling",
    "Simulator",
    "Solution",
    "TV",
    "Tabular",
    "Total",
    "TotalToDiscounted",
    "Utility",
    "Wasserstein",
    "evaluate",
    "lae",
    "load",
    "load_policy",
    "load_solution",
    "oracle",
    "save_model",
    "save_policy",
    "save_solution",
    "solve",
    "worst_case",
]

_HOMES = {
    "api": "evaluate oracle solve worst_case",
    "errors": "InputError",
    "learning.lae": "lae",
    "loading": "load load_policy save_policy load_solution save_solution save_model",
    "models.simulator": "Simulator",
    "models.tabular": "Tabular",
    "policy": "Policy",
    "problem": "Average Discounted Finite Objective Problem Total",
    "reduce.average": "AverageToDiscounted",
    "reduce.lexicographic": "Lexicographic",
    "reduce.oce": "OCE",
    "reduce.sampling": "Sampling",
    "reduce.total": "TotalToDiscounted",
    "risks": "CVaR EVaR Entropic MeanCVaR MeanVariance MonotoneMeanVariance Utility",
    "solution": "Solution",
    "uncertainty.sets": "Chi2 Contamination DoubleSampling Interval KL TV Wasserstein",
}


def __getattr__(name: str) -> Any:
    """Names load on first use, so that the command starts quickly."""
    if name == "__version__":
        return import_module("importlib.metadata").version("rl-reductions")
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f".{home}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
