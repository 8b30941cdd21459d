"""The functions that users call."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from . import limits
from .certify import Regret, certify
from .errors import InputError, listed
from .evaluation import distribution, evaluate_goals
from .learning.estimation import estimates, rollouts
from .models.simulator import Simulator
from .policy import Policy
from .problem import Objective, Problem
from .registry import installed
from .route import bind, route, verify
from .solution import Distribution, Result, Solution, Status
from .solver import Oracle, Reduction, Stack
from .spec import Spec
from .task import Answer, Run, Task


class Settings(Spec):
    tol: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="the gap to reach, relative to the value; 1e-6 or 1e-3 by default",
    )
    episodes: int | None = Field(default=None, ge=1, le=limits.EPISODES, description="for a learner")
    seed: int = Field(default=0, ge=0, description="the same seed gives the same answer")
    threads: int | None = Field(default=None, ge=1, le=1024, description="by default, all cores")
    time_limit: float | None = Field(
        default=None, gt=0, description="seconds, after which the best so far counts"
    )
    memory: float = Field(default=limits.MEMORY, gt=0, le=1e6, description="GB for steps and budgets")

    def run(self, progress: Callable[[str], None] | None) -> Run:
        deadline = time.monotonic() + (self.time_limit or math.inf)
        run = Run(self.tol, deadline, memory=self.memory * 1e9, episodes=self.episodes, seed=self.seed)
        return replace(run, threads=self.threads or run.threads, progress=progress or run.progress)


def oracle(name: str, /, **options: Any) -> Oracle:
    """An installed oracle, by the name that `reductions list` shows."""
    found: Oracle = installed().find("oracle", name)(**options)
    return found


def solve(
    problem: Problem,
    solver: Stack | Reduction | Oracle | None = None,
    *,
    tol: float | None = None,
    episodes: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    time_limit: float | None = None,
    memory: float = limits.MEMORY,
    progress: Callable[[str], None] | None = None,
) -> Solution:
    """The best policy that can be found, with bounds.

    A stack of reductions that ends in an oracle is used as written. Given only an oracle, or only
    reductions, the rest of the route is picked to fit the problem.
    """
    settings = Settings(
        tol=tol, episodes=episodes, seed=seed, threads=threads, time_limit=time_limit, memory=memory
    )
    stack = Stack() if solver is None else Stack.of(solver)
    return solve_with(
        problem, stack, settings.run(progress), as_written=bool(stack.reductions and stack.oracle)
    )


def solve_with(problem: Problem, stack: Stack, run: Run, as_written: bool = False) -> Solution:
    began, task = time.perf_counter(), _task(problem)
    if as_written:
        verify(task, stack)
    else:
        stack = route(task, stack, installed())
    names, unhurried = tuple(part.name for part in stack.parts), replace(run, deadline=math.inf)
    assert stack.oracle
    if not stack.oracle.learns and not any(reduction.estimates for reduction in stack.reductions):
        if run.episodes:
            raise InputError(
                f"episodes are for learners, and {stack.oracle.name} plans; leave them out, or choose one"
            )
        return _solution(problem, task, run, bind(stack).solve(task, run), names, began)
    if isinstance(task.model, Simulator):
        return _estimated(problem, task, run, bind(stack).solve(task, run), names, began)
    # On a known table the planner is the yardstick. The learner's own tolerance is no concern of the proof's.
    exact = replace(unhurried, tol=None)
    optimum = bind(route(task, Stack(), installed())).solve(task, exact)
    regret = Regret(task, exact, optimum)
    answer = certify(task, exact, bind(stack).solve(task, replace(run, watch=regret)), optimum)
    solution = _solution(problem, task, run, answer, names, began)
    if solution.status != "optimal":
        why = "The policy comes from samples. It was evaluated exactly, and the other bound is the planner's optimum."
        solution = replace(solution, notes=(*solution.notes, why))
    return replace(solution, regret=regret.curves([objective.name for objective in problem.objectives]))


def evaluate(
    problem: Problem,
    policy: Policy,
    *,
    tol: float | None = None,
    episodes: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    time_limit: float | None = None,
    memory: float = limits.MEMORY,
    progress: Callable[[str], None] | None = None,
) -> Solution:
    """Bounds on what this policy gets. They say nothing of other policies."""
    settings = Settings(
        tol=tol, episodes=episodes, seed=seed, threads=threads, time_limit=time_limit, memory=memory
    )
    began, task, run = time.perf_counter(), _task(problem), settings.run(progress)
    if isinstance(task.model, Simulator):
        return _estimated(problem, task, run, Answer(policy), ("evaluate",), began, episodes)
    answer = evaluate_goals(task, run, policy).noting(
        "The bounds are on this policy alone; a better one may exist."
    )
    return _solution(problem, task, run, answer, ("evaluate",), began)


def _task(problem: Problem) -> Task:
    if not isinstance(problem, Problem):
        raise InputError("give a Problem: Problem(model=..., criterion=...)")
    return Task.of(problem)


def _estimated(
    problem: Problem, task: Task, run: Run, answer: Answer, route: tuple[str, ...], began: float,
    episodes: int | None = None,
) -> Solution:  # fmt: skip
    returns, notes = rollouts(task, run, answer.policy, episodes)
    results = tuple(
        Result(
            **_naming(objective),
            scope="policy",
            value=objective.sign * value + 0.0,
            lower=None,
            upper=None,
            error=error,
        )
        for objective, (value, error) in zip(problem.objectives, estimates(task, returns), strict=True)
    )
    notes.append(
        f"Only a simulator is known, so nothing is proved: the values are from {len(returns):,} fresh episodes."
    )
    if task.uncertainty:
        notes.append("Those episodes show the performance on the simulator as it is, not in the worst case.")
    values, counts = np.unique(problem.objectives[0].sign * returns[:, 0], return_counts=True)
    law = (
        Distribution(values, counts / len(returns), float(values @ counts) / len(returns))
        if task.goal.risk
        else None
    )
    seconds, notes = time.perf_counter() - began, [*task.model.notes, *answer.notes, *notes]
    return Solution("estimated", results, answer.policy, route, seconds, tuple(notes), None, lambda: law)


def _naming(objective: Objective) -> dict[str, Any]:
    risk, sense = str(objective.risk) if objective.risk else None, "max" if objective.sign > 0 else "min"
    return {"name": objective.name, "sense": sense, "risk": risk, "slack": objective.slack}


def _solution(
    problem: Problem, task: Task, run: Run, answer: Answer, route: tuple[str, ...], began: float
) -> Solution:
    results, wide, notes = [], [], [*task.model.notes, *answer.notes]
    for objective, goal, bounds in zip(problem.objectives, task.goals, answer.bounds, strict=True):
        sign = objective.sign
        lower, value, upper = sorted(
            float(sign * x) + 0.0 for x in (bounds.lower, bounds.value, bounds.upper)
        )
        loss = float(bounds.gap) if objective.slack and bounds.scope != "policy" else None
        results.append(
            Result(**_naming(objective), scope=bounds.scope, value=value, lower=lower, upper=upper, loss=loss)
        )
        allowed = goal.slack + (run.tol or answer.tol) * max(task.only(goal).unit, abs(value))
        if not bounds.gap <= allowed:
            wide.append(f"{objective.name} are {bounds.gap:.3g} apart, where {allowed:.3g} was asked")
        if objective.sense is None and sign > 0 and "cost" in objective.name.lower():
            notes.append(
                f"{objective.name} is maximised; write --objective '{objective.name},min' if it is a cost."
            )
    if wide:
        cause = "The time limit was reached: the" if run.expired else "The"
        notes.append(f"{cause} bounds on {'; and on '.join(wide)}.")
    if kept := [result.name for result in results if result.scope == "kept"]:
        notes.append(
            f"For {listed(kept)} the policy is the best among the actions that elimination kept. Under this "
            "criterion, risk or uncertainty, a policy that is as good on the earlier objectives may do better."
        )
    if task.goal.risk and task.uncertainty:
        notes.append("The mean and the distribution of the return are those under the listed probabilities.")
    partial = wide or any(result.scope in ("kept", "policy") for result in results)
    status: Status = "bounded" if partial else "optimal"
    seconds, policy = time.perf_counter() - began, answer.policy
    returns = (lambda: distribution(task, policy)) if task.goal.risk else (lambda: None)
    return Solution(status, tuple(results), policy, route, seconds, tuple(notes), None, returns)
