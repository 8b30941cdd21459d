"""The experiments of the robust average-reward paper. Writes docs/figures/robust.png."""

import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import reductions as rd

SETS = [rd.Contamination(radius=0.4), rd.TV(radius=0.6), rd.KL(radius=0.8)]
ORACLES = {"reduction": rd.oracle("robust-vi", damping=0), "rvi": rd.oracle("rvi"), "rrvi": rd.oracle("rrvi")}
SEEDS, TOL = range(5), 1e-3


def garnet(seed, actions=30, outcomes=20):
    return rd.load(
        f"builtin:garnet,states=20,actions={actions},outcomes={outcomes},rewards=normal,seed={seed}"
    )


def timed(problem, solver):
    """Sweeps of the oracle, counted by its progress reports, and seconds with the proof."""
    sweeps = []

    class Counted(type(solver)):
        def plan(self, mdp):
            backup = mdp.backup
            mdp.backup = lambda *given: sweeps.append(1) or backup(*given)
            return super().plan(mdp)

    rd.solve(problem, Counted(**dict(solver)), tol=TOL)
    began = time.process_time()
    assert rd.solve(problem, solver, tol=TOL).status == "optimal"
    return len(sweeps), 1e3 * (time.process_time() - began)


print("set, method: mean sweeps, milliseconds")
for uncertainty in SETS:
    for name, oracle in ORACLES.items():
        problems = [
            rd.Problem(model=garnet(seed), criterion=rd.Average(), uncertainty=uncertainty) for seed in SEEDS
        ]
        print(
            f"{uncertainty}, {name}:",
            np.mean([timed(problem, oracle) for problem in problems], axis=0).round(1),
        )

figure = Figure((10, 3.4), layout="constrained")
left, right = figure.subplots(1, 2)

# The paper's dense Garnet mixes in one step, so any discount will do; a sparse one shows the effect.
leaks = np.logspace(0, -4, 25)
for seed in SEEDS:
    model = garnet(seed, 4, 3)
    average = rd.Problem(model=model, criterion=rd.Average(), uncertainty=rd.TV(radius=0.1))
    discounted = [
        average.model_copy(update={"criterion": rd.Discounted(discount=1 - leak)}) for leak in leaks
    ]
    gains = [rd.evaluate(average, rd.solve(problem).policy).value for problem in discounted]
    (line,) = left.semilogx(1 / leaks, np.array(gains) - rd.solve(average).value)
    values = [rd.solve(discounted[-1].model_copy(update={"start": state})).value for state in range(20)]
    left.axvline(np.ptp(values) / TOL, color=line.get_color(), linestyle=":")
    enough = leaks[np.flatnonzero(np.array(gains) < max(gains) - TOL).max(initial=-1) + 1]
    print(f"seed {seed}: 1/(1-g) = {1 / enough:.0f} is enough; the reduction's is {np.ptp(values) / TOL:.0f}")
left.set(xlabel="1 / (1 − γ); dotted: the reduction's", ylabel="worst-case gain, less the optimum")

radii = np.linspace(0, 0.5, 11)
worst = np.zeros((2, len(radii)))
for seed in SEEDS:
    model = garnet(seed, 4, 3)
    nominal = rd.solve(rd.Problem(model=model, criterion=rd.Average())).policy
    for i, radius in enumerate(radii):
        problem = rd.Problem(model=model, criterion=rd.Average(), uncertainty=rd.TV(radius=radius))
        worst[:, i] += np.array([rd.solve(problem).value, rd.evaluate(problem, nominal).value]) / len(SEEDS)
right.plot(radii, worst.T, label=["robust policy", "nominal policy"])
right.set(xlabel="tv radius", ylabel="worst-case gain, mean of 5 models")
right.legend(frameon=False)
print("robust and nominal at radius 0.3:", worst[:, 6].round(3))
figure.savefig(Path(__file__).parents[2] / "docs/figures/robust.png", dpi=90)
