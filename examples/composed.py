"""CVaR ignores all but the tail. Among the policies that are best for it, take the best mean."""

from pathlib import Path

import reductions as rd

model = rd.load(Path(__file__).with_name("pump.csv"))
tail, mean = rd.Objective(name="cost", risk=rd.CVaR(level=0.05), slack=100), rd.Objective(name="cost")
problem = rd.Problem(model=model, criterion=rd.Finite(horizon=26), objectives=[tail, mean])

solution = rd.solve(problem, rd.OCE() >> rd.Lexicographic() >> rd.oracle("planner"))
print(solution.status, "by", " > ".join(solution.route))
for result in solution.objectives:
    print(f"{result.risk or 'mean'}: {result.value:.0f}, within {result.lower:.0f} to {result.upper:.0f}")
