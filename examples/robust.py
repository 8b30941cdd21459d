"""When to service a pump, if its table of wear may be off by five points."""

from pathlib import Path

import reductions as rd

model = rd.load(Path(__file__).with_name("pump.csv"))
trusting = rd.Problem(model=model, criterion=rd.Average())
doubting = rd.Problem(model=model, criterion=rd.Average(), uncertainty=rd.TV(radius=0.05))

for name, problem in [("nominal", trusting), ("robust", doubting)]:
    policy = rd.solve(problem).policy
    usual, worst = (rd.evaluate(each, policy).value for each in (trusting, doubting))
    print(f"{name}: {policy.act('worn')} a worn pump, for {usual:.0f} a week, or {worst:.0f} at worst")
