"""Problems, results and policies in words, for the terminal and the report alike."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context
from itertools import groupby

import numpy as np

from ..formats.policies import entries
from ..models.tabular import Tabular
from ..policy import Policy, TablePolicy
from ..problem import Problem
from ..solution import Result


def describe_problem(source: str, problem: Problem) -> dict[str, str]:
    model = problem.model
    goal = str(problem.criterion) + (", restarting at the end" if problem.restart else "")
    if problem.uncertainty:
        goal += f", in the worst case over {problem.uncertainty}"
    if not isinstance(model, Tabular):
        return {"model": f"{source} (a simulator)", "goal": goal}
    origins = np.flatnonzero((model if problem.start is None else model.starting(problem.start)).start)
    start = str(model.states[origins[0]]) if len(origins) == 1 else f"random, among {len(origins):,} states"
    return {"model": f"{source} ({model.size})", "goal": goal, "start": start}


def title_of(result: Result) -> str:
    return f"{result.sense} {result.name}" + (f", {result.risk}" if result.risk else "")


def _digits(result: Result) -> int:
    """Enough digits to show the gap, within reason."""
    gap = result.error if result.lower is None or result.upper is None else result.upper - result.lower
    size = abs(result.value)
    return min(max(math.ceil(math.log10(size / gap)) + 1, 4), 8) if gap and size and gap < math.inf else 8


def _rounded(number: float, digits: int, way: str) -> str:
    if not math.isfinite(number):
        return str(number)
    return f"{float(Context(digits, way).create_decimal(number)) + 0.0:.{digits}g}"


def value_text(result: Result) -> str:
    if result.lower is not None and result.upper is not None and result.lower <= 0 <= result.upper < 1e-12:
        return "0" if result.lower > -1e-12 else _rounded(result.value, 4, ROUND_HALF_EVEN)
    return _rounded(result.value, _digits(result), ROUND_HALF_EVEN)


def bounds_text(result: Result) -> str:
    """Rounded outwards, so that what is printed is still proved."""
    if result.lower is None or result.upper is None:
        return f"{result.error:.2g}" if result.error is not None else "none"
    digits = _digits(result)
    return f"{_rounded(result.lower, digits, ROUND_FLOOR)} to {_rounded(result.upper, digits, ROUND_CEILING)}"


def choice_text(policy: TablePolicy, state: int, step: int = 0) -> str:
    """What the policy does in a state at a step, with its start budget."""
    model, chances = policy.model, policy.chances(state, step, policy.start)
    if model.terminal[state]:
        return ""
    likeliest = sorted(chances, key=lambda pair: -chances[pair])
    if chances[likeliest[0]] > 0.995:
        return str(model.actions[model.action[likeliest[0]]])
    return ", ".join(
        f"{model.actions[model.action[a]]} {chances[a]:.0%}" for a in likeliest[:4] if chances[a] > 0.005
    )


def policy_rows(policy: Policy, most: int) -> tuple[list[str], list[list[str]], str]:
    """A header, up to `most` rows, and a caption that says what is left out."""
    if not isinstance(policy, TablePolicy):
        return [], [], "The policy is a function of the observation."
    model, grid = policy.model, policy.grid
    states = np.flatnonzero(~model.terminal)
    rest = f"{len(states) - most:,} more states. " if len(states) > most else ""
    rows = []
    for state in states[:most].tolist():
        if grid:
            text = _by_budget(policy, state)
        else:
            steps = [choice_text(policy, state, step) for step in range(min(len(policy.rules), 10_000))]
            runs = [(choice, next(group)[0]) for choice, group in groupby(enumerate(steps), lambda x: x[1])]
            text = "; ".join(f"from step {step}: {choice}" if step else choice for choice, step in runs[:4])
            text += "; ..." * (len(runs) > 4)
        rows.append([str(model.states[state]), text])
    if grid:
        rest += (
            f"The policy carries a budget, which starts at {grid.sign * grid.budgets(policy.start) + 0.0:.6g} "
            f"and falls by each {grid.reward}. "
        )
    whole = "--policy FILE.csv writes the whole policy." if rest else ""
    return ["state", "action" + " at the first step that reaches it" * bool(grid)], rows, rest + whole


def _by_budget(policy: TablePolicy, state: int) -> str:
    model, grid = policy.model, policy.grid
    assert grid
    step, here = 0, model.start > 0
    while not here[state] and step + 1 < len(policy.rules):
        pairs = entries(policy, policy.rule(step))[1]
        used = np.zeros(model.n_pairs, bool)
        used[pairs[here[model.state[pairs]]]] = True
        here = (
            np.bincount(model.successor[np.repeat(used, np.diff(model.first_row))], minlength=len(here)) > 0
        )
        step += 1
    if not here[state]:
        return "(never reached)"
    index, pair, _ = entries(policy, policy.rule(step))
    edges = np.unique(index[model.state[pair] == state]).tolist() if step else [policy.start]
    runs: list[tuple[str, int]] = []
    for edge in edges[:200]:
        text = choice_text(TablePolicy(model, [policy.rule(step)], grid, edge), state)
        runs += [(text, edge)] * (not runs or runs[-1][0] != text)
    side = "at least" if grid.sign > 0 else "at most"
    texts = [f"with budget {side} {grid.sign * grid.budgets(k) + 0.0:.5g}: {text}" for text, k in runs[1:3]]
    return "; ".join([f"step {step}: {runs[0][0]}", *texts, *["..."] * (len(runs) > 3)])
