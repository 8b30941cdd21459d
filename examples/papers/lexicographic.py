"""Regret on two ordered objectives, against episodes, the trade-off lambda and misspecification.

python examples/papers/lexicographic.py [FIGURE.png]      needs the lsvi and qlearning plugins, and Matplotlib
"""

import sys
from dataclasses import dataclass, replace
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import reductions as rd
from reductions.plugin import Rule

EPISODES, SEEDS, NAMES = 20_000, range(5), ("r1", "r2")
TIMES, TRADE_OFFS, EPSILONS = np.geomspace(10, EPISODES, 40), (0.25, 1, 4, 16), (0, 0.05, 0.15, 0.4)


@dataclass(frozen=True)
class SumRule(Rule):
    weight: float

    def explore(self, e):
        return self.recommend(replace(e, q=e.q + e.width))

    def recommend(self, e):
        return np.where(e.offered, e.q @ [self.weight, 1], -np.inf).argmax(axis=-1)


class WeightedSum(rd.Lexicographic):
    """Acts on weight * r1 + r2. The problem keeps both objectives, so each has its regret."""

    weight: float

    def solve(self, task, inner, run):
        return inner.solve(replace(task, rule=SumRule(self.weight)), run)


LSVI = rd.oracle("lsvi")
METHODS = {
    "LLRL": lambda lam, eps: rd.Lexicographic(trade_off=lam) >> LSVI,
    "LLRL, told ε": lambda lam, eps: (
        rd.Lexicographic(trade_off=lam) >> rd.oracle("lsvi", misspecification=eps)
    ),
    "interval rule": lambda lam, eps: rd.Lexicographic() >> LSVI,
    "sum, weight 1 + 2λ": lambda lam, eps: WeightedSum(weight=1 + 2 * lam) >> LSVI,
    "sum, weight 0.5": lambda lam, eps: WeightedSum(weight=0.5) >> LSVI,
    "Q-learning": lambda lam, eps: rd.Lexicographic() >> rd.oracle("qlearning"),
}


@cache
def regrets(method, lam, eps):
    """Cumulative regret, signed: (seeds, objectives, times)."""
    if method == "LLRL, told ε" and not eps:
        return regrets("LLRL", lam, eps)
    if method == "Q-learning" and eps:  # it uses no features
        return regrets(method, lam, 0)
    curves = []
    for seed in SEEDS:
        model = rd.load(f"builtin:linear,trade_off={lam},misspecification={eps},seed={seed}")
        objectives = [rd.Objective(name=name) for name in NAMES]
        problem = rd.Problem(model=model, criterion=rd.Finite(horizon=5), objectives=objectives)
        regret = rd.solve(problem, METHODS[method](lam, eps), episodes=EPISODES, seed=seed).regret
        curves.append([np.interp(TIMES, regret["episode"], regret[name]) for name in NAMES])
    return np.array(curves)


def main(path="docs/figures/lexicographic.png"):
    print("| λ | ε | " + " | ".join(METHODS) + " |\n" + "| --- " * (2 + len(METHODS)) + "|")
    for lam, eps in [(lam, 0) for lam in TRADE_OFFS] + [(1, eps) for eps in EPSILONS[1:]]:
        cells = ["{:.0f}, {:.0f}".format(*regrets(m, lam, eps)[..., -1].mean(axis=0)) for m in METHODS]
        print(f"| {lam} | {eps} | " + " | ".join(cells) + " |", flush=True)
    figure, axes = plt.subplots(2, 3, figsize=(10.5, 6), sharex="col", sharey="row", layout="constrained")
    for index, method in enumerate(METHODS):
        by_lambda = np.stack([regrets(method, lam, 0)[..., -1] for lam in TRADE_OFFS], axis=-1)
        by_epsilon = np.stack([regrets(method, 1, eps)[..., -1] for eps in EPSILONS], axis=-1)
        panels = [(TIMES, regrets(method, 1, 0)), (TRADE_OFFS, by_lambda), (EPSILONS, by_epsilon)]
        for column, (x, runs) in list(enumerate(panels))[2 if "told" in method else 0 :]:
            for ax, y in zip(axes[:, column], runs.swapaxes(0, 1), strict=True):
                ax.plot(x, y.mean(axis=0), ".-" if column else "-", color=f"C{index}", label=method)
                ax.fill_between(x, y.min(axis=0), y.max(axis=0), color=f"C{index}", alpha=0.12, lw=0)
    for ax, name in zip(axes[:, 0], NAMES, strict=True):
        ax.set_yscale("symlog", linthresh=10)
        ax.set_ylabel(f"cumulative regret on {name}")
    axes[0, 0].set_ylim(bottom=0)
    axes[1, 0].set(xscale="log", xlabel="episodes (λ = 1, ε = 0)")
    axes[1, 1].set(xscale="log", xlabel="trade-off λ (ε = 0)")
    axes[1, 2].set(xlabel="misspecification ε (λ = 1)")
    figure.legend(*axes[0, 2].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(path, dpi=80)
    Image.open(path).convert("RGB").quantize(256).save(path, optimize=True)  # a palette halves the file


if __name__ == "__main__":
    main(*sys.argv[1:])
