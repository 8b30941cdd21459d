"""The experiments of the OCE paper. Writes docs/figures/oce.png."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import reductions as rd

SEEDS, EPISODES = range(5), 20_000
model = rd.load(
    {
        "state": ["first", "first", "second", "second", "second"],
        "action": ["go", "go", "risky", "risky", "safe"],
        "next_state": ["second", "second", "end", "end", "end"],
        "probability": [0.5, 0.5, 0.75, 0.25, 1],
        "reward": [0, 1, 1.5, 0, 0.5],
    }
)


def posed(risk):
    return rd.Problem(
        model=model, criterion=rd.Finite(horizon=2), objectives=[rd.Objective(name="reward", risk=risk)]
    )


def learned(risk, name):
    return [rd.solve(posed(risk), rd.oracle(name), episodes=EPISODES, seed=seed) for seed in SEEDS]


print("| risk | optimum | best Markov policy | ucbvi | npg |\n|---|---|---|---|---|")
risks = [rd.CVaR(level=0.25), rd.CVaR(level=0.5), rd.MeanVariance(weight=1), rd.MeanVariance(weight=2)]
for risk in [*risks, rd.Entropic(aversion=1), rd.Entropic(aversion=2)]:
    markov = max(
        rd.evaluate(posed(risk), rd.load_policy({"second": a}, model)).value for a in ("risky", "safe")
    )
    runs = [[solution.value for solution in learned(risk, name)] for name in ("ucbvi", "npg")]
    cells = " | ".join(f"{np.mean(values):.4f} ({min(values):.4f})" for values in runs)
    print(f"| `{risk}` | {rd.solve(posed(risk)).value:.4f} | {markov:.4f} | {cells} |", flush=True)

figure = Figure((6, 3.4), layout="constrained")
axes = figure.subplots()
for level in (0.1, 0.2, 0.25, 0.5, 1.0):
    episodes = np.linspace(0, EPISODES, 200)
    regrets = [solution.regret for solution in learned(rd.CVaR(level=level), "ucbvi")]
    curves = np.array([np.interp(episodes, regret["episode"], regret["reward"]) for regret in regrets])
    axes.plot(episodes, curves.mean(axis=0), label=f"level {level}")
    axes.fill_between(episodes, curves.min(axis=0), curves.max(axis=0), alpha=0.15)
    print(
        f"level {level}: regret {curves[:, -1].mean():.0f} ({curves[:, -1].min():.0f} to {curves[:, -1].max():.0f})"
    )
axes.set(xlabel="episode", ylabel="UCB-VI's regret in CVaR")
axes.legend(frameon=False)
figure.savefig(Path(__file__).parents[2] / "docs/figures/oce.png", dpi=90)
