"""A solution on one screen."""

from typing import Any

from ..experiments.wording import bounds_text, describe_problem, policy_rows, title_of, value_text
from ..problem import Problem
from ..solution import Solution
from .terminal import console, printable, table

POLICY_ROWS = 14
COLOURS = {"optimal": "bold green", "bounded": "bold yellow", "estimated": "bold yellow"}


def show_solution(source: str, problem: Problem, solution: Solution) -> None:
    from rich.text import Text

    out, facts = console(), table("", "")
    for name, text in describe_problem(source, problem).items():
        facts.add_row(Text(name, "dim"), printable(text))
    facts.add_row(Text("route", "dim"), f"{' > '.join(solution.route)}, {solution.seconds:.2f} s")
    facts.add_row(Text("status", "dim"), Text(solution.status, COLOURS[solution.status]))
    out.print(facts, "")

    scoped = any(result.scope in ("slack", "kept") for result in solution.objectives)
    proved = "standard error" if solution.status == "estimated" else "proved bounds"
    values = table("objective", "value", proved, *["among"] * scoped, right=(1,))
    among = {"all": "all policies", "slack": "those within the slack", "kept": "the kept actions"}
    for result in solution.objectives:
        row = [printable(title_of(result)), Text(value_text(result), "bold"), bounds_text(result)]
        values.add_row(*row, *[among.get(result.scope, "")] * scoped)
        if result.risk and solution.distribution:
            values.add_row("  its mean", f"{solution.distribution.mean:.7g}")
        if result.loss is not None:
            values.add_row(f"  given up, of {result.slack:g}", f"{result.loss:.4g}")
    out.print(values)

    header, rows, caption = policy_rows(solution.policy, POLICY_ROWS)
    if rows:
        out.print("", show_rows(header, rows))
    if caption:
        out.print(printable(caption), style="dim")
    for note in solution.notes:
        out.print("", Text.assemble(("Note: ", "yellow"), printable(note)), sep="\n")


def show_rows(header: list[str], rows: list[list[str]], right: tuple[int, ...] = ()) -> Any:
    made = table(*header, right=right)
    for row in rows:
        made.add_row(*(printable(cell[:300]) for cell in row))
    return made
