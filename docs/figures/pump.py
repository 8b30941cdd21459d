"""Draws pump.png, the README's picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import reductions as rd

HERE = Path(__file__).parent
model, radii = rd.load(HERE.parents[1] / "examples/pump.csv"), np.linspace(0, 0.1, 21)
problems = [
    rd.Problem(model=model, criterion=rd.Average(), uncertainty=rd.TV(radius=radius)) for radius in radii
]
figure = Figure((7, 3), layout="constrained")
axes = figure.subplots()
for name, problem in [("nominal", problems[0]), ("robust", problems[10])]:
    policy = rd.solve(problem).policy
    costs = [rd.evaluate(each, policy).value for each in problems]
    axes.plot(radii, costs, linewidth=2.5, label=f"{name} policy: {policy.act('worn')} a worn pump")
axes.set(
    xlabel="how much of the probability may be misplaced (tv radius)", ylabel="worst weekly cost", ylim=0
)
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False)
figure.savefig(HERE / "pump.png", dpi=100)
