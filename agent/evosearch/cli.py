"""The `evo` command. Imports wait until a command needs them."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn, TypeVar

import typer

from evosearch.errors import RunError, TaskError

if TYPE_CHECKING:
    from evosearch.runs.result import Result

T = TypeVar("T")

app = typer.Typer(
    help="Evolutionary search with an LLM, behind a screen that says whether it is worth it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

TaskFile = Annotated[Path, typer.Argument(metavar="TASK", help="A task file, or its folder.")]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run's folder; by default under runs/.")
]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY.PATH=VALUE", help="Change one setting.")
]
Force = Annotated[bool, typer.Option("--force", help="Search even if the screen refuses.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print result.json instead of a summary.")]


@app.callback()
def _any_command() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


@app.command()
def search(
    task: TaskFile,
    out: Out = None,
    overrides: Overrides = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Screen a task, then search unless a cheap baseline already does as well."""
    from evosearch import api

    _run(partial(api.search, task, out, force, overrides=overrides or ()), as_json)


@app.command()
def screen(
    task: TaskFile,
    out: Out = None,
    overrides: Overrides = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Run the screen alone."""
    from evosearch import api

    _run(
        partial(api.search, task, out, force, overrides=overrides or (), screen_only=True), as_json
    )


@app.command()
def resume(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")],
    overrides: Overrides = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Go on after a stop or a crash, or with more budget."""
    from evosearch import api

    _run(partial(api.resume, run, force, overrides=overrides or ()), as_json)


@app.command()
def compare(
    task: TaskFile,
    policies: Annotated[
        str | None,
        typer.Option(help="Of sampling, greedy, beam, even, adaptive and splits such as 1:8:1."),
    ] = None,
    seeds: Annotated[int, typer.Option(help="Runs of each policy.")] = 3,
    epsilon: Annotated[
        float | None,
        typer.Option(help="How near to the best policy counts; by default 5% of its gain."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Give it again to go on after a stop.")
    ] = None,
    overrides: Overrides = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print compare.json.")] = False,
) -> None:
    """Run policies side by side, each with the task's whole budget on each seed."""
    from evosearch.api import Unfinished
    from evosearch.comparing import contest
    from evosearch.terminal.comparison import tabulated

    names = policies.replace(",", " ").split() if policies else contest.POLICIES
    work = partial(contest.compare, task, out, names, seeds, epsilon=epsilon)
    try:
        table = _watched(partial(work, overrides=overrides or ()))
    except Unfinished as stop:
        _say(f"{stop}\nTo go on, repeat the command with --out {stop.folder.parent}")
        os._exit(1)
    print(table.model_dump_json(indent=2) if as_json else tabulated(table))


@app.command()
def gate(
    results: Annotated[
        Path, typer.Argument(metavar="RESULTS", help="A table of method, tier and score.")
    ],
    threshold: Annotated[float, typer.Option(help="Refuse at this R_screen or above.")] = 0.9,
    minimize: Annotated[bool, typer.Option("--minimize", help="Lower scores are better.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the verdict as JSON.")] = False,
) -> None:
    """Apply the screen's rule to results that were measured elsewhere."""
    from evosearch.screen import elsewhere
    from evosearch.terminal.verdict import ruling

    try:
        ruled = elsewhere.gate(results, threshold, "minimize" if minimize else "maximize")
    except TaskError as error:
        _fail(error, 2)
    print(ruled.model_dump_json(indent=2, ensure_ascii=True) if as_json else ruling(ruled))


@app.command()
def init(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A bundled task.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put it.")],
) -> None:
    """Copy a bundled task, never overwriting a file."""
    from evosearch.bundled import copy_task
    from evosearch.terminal.text import command

    try:
        copy_task(name, folder)
    except (TaskError, OSError) as error:
        _fail(error, 2)
    print(f"Copied {name}. Run it with: {command('search', folder / 'task.yaml')}")


def _run(start: Callable[..., "Result"], as_json: bool) -> None:
    from evosearch.api import Unfinished
    from evosearch.terminal.summary import summary
    from evosearch.terminal.text import command

    def show(result: "Result") -> None:
        text = result.model_dump_json(indent=2, ensure_ascii=True) if as_json else summary(result)
        print(text, flush=True)

    try:
        show(_watched(start))
    except Unfinished as stop:
        if stop.result:
            show(stop.result)
        _say(f"{stop}\nTo go on: {command('resume', stop.folder)}")
        os._exit(1)  # all is saved, and unloading a model would take seconds


def _watched(work: Callable[..., T]) -> T:
    """Shows progress, and turns any failure but an unfinished run into an exit code."""
    from evosearch.api import Unfinished
    from evosearch.terminal.progress import progress

    signal.signal(signal.SIGINT, signal.default_int_handler)  # shells ignore it in background jobs
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        with _output_to_stderr(), progress() as watcher:
            return work(watcher=watcher)
    except Unfinished:
        raise
    except TaskError as error:
        _fail(error, 2)
    except (RunError, OSError) as error:
        _fail(error, 1)
    except KeyboardInterrupt:
        _fail("interrupted", 1)


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Plug-ins, metrics and Ray all print, and standard output is for the result alone."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


def _fail(error: object, code: int) -> NoReturn:
    _say(error)
    raise typer.Exit(code)


def _say(error: object) -> None:
    from evosearch.terminal.text import printable

    print(f"evo: {printable(str(error))}", file=sys.stderr, flush=True)
