"""The commands. Each imports what it needs itself, so that `--help` stays quick."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import InputError
from .options import Json, Model, given, job_options
from .terminal import Progress, emit, printable, say

if TYPE_CHECKING:
    from ..experiments.job import Job

app = typer.Typer(
    help="Robust, risk-averse and multi-objective decisions, with proved bounds.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

PolicyOut = Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write the policy there.")]


def run_command(arguments: list[str]) -> None:
    log = logging.getLogger("reductions")
    if not log.handlers:
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="reductions")
    except InputError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        say("Error: the machine ran out of memory; use a smaller model, or lower --memory")
        sys.exit(2)


def _version(wanted: bool) -> None:
    if wanted:
        from .. import __version__

        print(f"reductions {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
@job_options()
def solve(model: Model, json: Json = False, policy: PolicyOut = None, **options: Any) -> None:
    """Find the best policy, with bounds that prove it."""
    from ..experiments.job import Job

    _solve(Job(model=model, **given(options)), json, policy)


@app.command()
def run(
    spec: Annotated[Path, typer.Argument(metavar="SPEC.toml", help="The options of solve, as keys.")],
    json: Json = False,
    policy: PolicyOut = None,
) -> None:
    """Solve the problem that a file describes."""
    from ..experiments.job import Job, beside, read_spec

    keys = read_spec(spec)
    _solve(
        Job(**{key: beside(spec, value) if key == "model" else value for key, value in keys.items()}),
        json,
        policy,
    )


def _solve(job: "Job", json: bool, policy: Path | None) -> None:
    from .. import save_policy
    from .render import show_solution

    _check_target(policy, job.model)
    with Progress() as progress:
        problem, solution = job.solve(progress)
    if json:
        emit(solution.summary())
    else:
        show_solution(job.model, problem, solution)
    if policy:
        save_policy(solution.policy, policy)


def _check_target(path: Path | None, model: str) -> None:
    """Find out before a long solve that its result could not be written, or would destroy its input."""
    if path is None:
        return
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {path}: give a file in a folder that exists")
    if path.exists() and Path(model).exists() and path.samefile(model):
        raise InputError(f"{path} is the model, and would be overwritten; choose another name")


@app.command()
@job_options("oracle", "reduction")
def evaluate(
    model: Model,
    policy: Annotated[Path, typer.Option(metavar="FILE.csv", help="The policy: columns state and action.")],
    json: Json = False,
    **options: Any,
) -> None:
    """Bound what a given policy gets."""
    from ..api import Settings
    from ..api import evaluate as evaluate_policy
    from ..experiments.job import Job
    from ..loading import load_policy
    from .render import show_solution

    job = Job(model=model, **given(options))
    problem, _ = job.prepare()
    settings = job.model_dump(include=set(Settings.model_fields))
    with Progress() as progress:
        solution = evaluate_policy(problem, load_policy(policy, problem.model), progress=progress, **settings)
    if json:
        emit(solution.summary())
    else:
        show_solution(model, problem, solution)


@app.command("list")
def list_components(json: Json = False) -> None:
    """Show what is installed, and which oracle can do what."""
    from ..registry import installed
    from .catalogue import listing, show_listing

    if json:
        emit(listing(installed()))
    else:
        show_listing(installed())
    if clashes := installed().clashes():
        raise InputError("\n".join(clashes.values()))


@app.command()
def describe(name: Annotated[str, typer.Argument(metavar="NAME", help="A name that `list` shows.")]) -> None:
    """Show what a component does, and its options."""
    from ..registry import installed
    from .catalogue import show_component

    show_component(installed(), name)


@app.command("new-plugin")
def new_plugin(name: Annotated[str, typer.Argument(metavar="NAME", help="Such as my-learner.")]) -> None:
    """Write an installable package with a small working oracle of that name."""
    from ..testing.scaffold import new_plugin

    folder = new_plugin(name, Path())
    print(f"Wrote {folder}/. Next:\n  pip install -e ./{folder}\n  reductions check {name}")


@app.command()
def check(
    oracle: Annotated[str, typer.Argument(metavar="ORACLE", help="Its name, and perhaps options.")],
    episodes: Annotated[int | None, typer.Option(metavar="N", min=1, help="For a learner.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0)] = 0,
) -> None:
    """Test an oracle against what it declares. Exits with 1 if a check fails."""
    from ..registry import installed
    from ..testing import checks

    found, failed = checks(installed().build("oracle", oracle), episodes, seed), 0
    for each in found:
        try:
            each()
            print(f"pass  {each}", flush=True)
        except Exception as error:
            kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
            print(printable(f"FAIL  {each}: {kind}{error}"), flush=True)
            failed += 1
    print(f"{len(found) - failed} passed, {failed} failed")
    raise typer.Exit(bool(failed))
