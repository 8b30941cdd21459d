"""How much of a slack is spent well, and how the error of planning on samples falls.

uv run python benchmarks/quality.py
"""

from common import header, row  # isort: skip

import numpy as np
from scipy.optimize import linprog

import reductions as rd
from reductions.reduce.sampling import resampled

STATES, ACTIONS, SEEDS = 60, 4, range(10)


def share(seed, discount, part):
    """The gain on the second objective, over the linear program's. The slack is a part of the first's optimum."""
    model = rd.load(f"builtin:garnet,states={STATES},actions={ACTIONS},outcomes=4,seed={seed}")
    pair, x, y = (
        np.arange(len(model.successor)) // 4,
        model.rewards["reward"],
        np.random.default_rng(seed + 99).random(model.n_pairs),
    )
    flow = np.kron(np.eye(STATES), np.ones(ACTIONS))
    np.subtract.at(flow, (model.successor, pair), discount * model.probability)
    first = -linprog(-x, A_eq=flow, b_eq=model.start).fun
    strict, loose = (
        -linprog(-y, [-x], [loss - first], flow, model.start).fun for loss in (1e-9, part * first)
    )
    columns = {"state": pair // ACTIONS, "action": pair % ACTIONS, "next_state": model.successor}
    both = rd.load(columns | {"probability": model.probability, "x": x[pair], "y": y[pair]})
    objectives = [rd.Objective(name="x", slack=part * first), rd.Objective(name="y")]
    solution = rd.solve(
        rd.Problem(model=both, criterion=rd.Discounted(discount=discount), objectives=objectives)
    )
    assert solution.lower >= first * (1 - part) - 1e-5
    return (solution.objectives[1].value - strict) / (loose - strict)


header("discount", "slack", "mean share of the linear program's gain", "least")
for discount in (0.9, 0.99):
    for part in (0.005, 0.02, 0.1):
        shares = [share(seed, discount, part) for seed in SEEDS]
        row(discount, f"{part:.1%}", np.mean(shares), min(shares))

draws = 4 ** np.arange(2, 8)
problem = rd.Problem(
    model=rd.load("builtin:garnet,states=20"), criterion=rd.Average(), uncertainty=rd.Chi2(radius=0.1)
)
best, errors, losses = rd.solve(problem, tol=1e-9).value, [], []
for n in draws:
    seen = [resampled(problem.model, n, np.random.default_rng([seed, 1])) for seed in range(40)]
    errors.append(
        np.mean([abs(rd.solve(problem.model_copy(update={"model": each})).value - best) for each in seen])
    )
    losses.append(
        np.mean([best - rd.solve(problem, rd.Sampling(draws=n), seed=seed).value for seed in range(40)])
    )
header("draws a pair", "error in the gain", "loss of the policy")
for cells in zip(draws, errors, losses, strict=True):
    row(*cells)
row("log-log slope", np.polyfit(np.log(draws), np.log(errors), 1)[0], "")
