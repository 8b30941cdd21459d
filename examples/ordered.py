"""The safest route first, and then the quickest. A little slack on safety buys a lot of time."""

import reductions as rd

model = rd.load(
    {
        "state": ["depot", "depot", "depot", "town", "town"],
        "action": ["ring road", "high street", "lanes", "bridge", "ford"],
        "next_state": ["town", "town", "town", "site", "site"],
        "probability": [1, 1, 1, 1, 1],
        "hazard": [1.0, 1.0, 3.0, 0.5, 0.6],
        "minutes": [30, 22, 12, 25, 10],
    }
)
for slack in (0, 0.2):
    objectives = [
        rd.Objective(name="hazard", sense="min", slack=slack),
        rd.Objective(name="minutes", sense="min"),
    ]
    solution = rd.solve(rd.Problem(model=model, criterion=rd.Total(), objectives=objectives))
    hazard, minutes = solution.objectives
    way = [solution.policy.act(state) for state in ("depot", "town")]
    print(f"slack {slack}: {way}, hazard {hazard.value:.1f}, {minutes.value:.0f} minutes")
