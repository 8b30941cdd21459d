"""Keep the worst 5% of half-years cheap. The policy carries a budget, and must be told each cost."""

from pathlib import Path

import reductions as rd

model = rd.load(Path(__file__).with_name("pump.csv"))
tail = rd.Objective(name="cost", risk=rd.CVaR(level=0.05))
solution = rd.solve(rd.Problem(model=model, criterion=rd.Finite(horizon=26), objectives=[tail]))
print(f"{solution.status}: the worst 5% cost {solution.value:.0f}, and the mean is {solution.mean:.0f}")

policy = solution.policy
policy.reset()
for state, cost in [("good", 0), ("worn", 40), ("leaking", 1400)]:
    print(f"{state}, with {policy.budget:.0f} to spend: {policy.act(state)}")
    policy.observe(cost)
