"""The ICU-Sepsis benchmark (Choudhary, Gupta and Thomas): 716 states, and 25 doses of fluids and vasopressors.

This is a benchmark for algorithms. It is not medical advice. It needs `pip install icu-sepsis`.
"""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

import reductions as rd

assets = Path(find_spec("icu_sepsis").origin).parent / "envs" / "assets"
data = np.load(assets / "dynamics.npz")
P, start, clinicians = data["tx_mat"], data["d_0"], data["expert_policy"]
ENDED = 713  # from here on: death, survival and the state after both

# Treatment is the sum of the two dose levels, 0 to 4 each. An action that the data rarely show behaves as the
# mean of the state's admissible ones, so it counts as their mean treatment: it must not be a dose for free.
levels = np.arange(25) // 5 + np.arange(25) % 5
treatment = np.empty((ENDED, 25))
for s, line in enumerate((assets / "admissible_actions.txt").read_text().splitlines()[1 : ENDED + 1]):
    admissible = [int(a) for a in line.split()]
    treatment[s] = levels[admissible].mean()
    treatment[s, admissible] = levels[admissible]

state, action, successor = np.nonzero(P[:ENDED])
model = rd.load(
    {
        "state": state,
        "action": action,
        "next_state": successor,
        "probability": P[state, action, successor],
        "survival": data["r_mat"][state, action, successor],
        "treatment": treatment[state, action],
    }
)
survival = rd.Objective(name="survival")
shared = {"model": model, "criterion": rd.Total(), "start": {s: start[s] for s in np.flatnonzero(start)}}
plain = rd.Problem(**shared, objectives=[survival])
both = rd.Problem(**shared, objectives=[survival, rd.Objective(name="treatment", sense="min")])
doubted = rd.Problem(**shared, objectives=[survival], uncertainty=rd.TV(radius=0.01))


def show(name, policy, status=""):
    lives, doses = (result.value for result in rd.evaluate(both, policy).objectives)
    print(f"{name:<16} {lives:9.7f} {doses:10.2f} {rd.evaluate(doubted, policy).value:11.4f}  {status}")


print("A benchmark, not medical advice.\n")
print(f"{'policy':<16} {'survival':>9} {'treatment':>10} {'at tv=0.01':>11}")
state, action = np.nonzero(clinicians[:ENDED])
show(
    "clinicians",
    rd.load_policy({"state": state, "action": action, "probability": clinicians[state, action]}, model),
)

sparing = [rd.Objective(name="survival", slack=0.005), both.objectives[1]]
for name, problem in [
    ("optimal", plain),
    ("least treatment", rd.Problem(**shared, objectives=sparing)),
    ("robust", doubted),
]:
    solution = rd.solve(problem)
    last = solution.objectives[-1]
    show(name, solution.policy, f"{solution.status}: {last.name} in {last.lower:.7f} to {last.upper:.7f}")
