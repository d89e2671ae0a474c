"""The `evo` command. Imports wait until a command needs them."""

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evosearch.errors import Unfinished
from evosearch.results.terminal.process import command, exit_codes, say, watched

if TYPE_CHECKING:
    from pydantic import BaseModel

    from evosearch.results.result import Result
    from evosearch.runs.history import Watcher

app = typer.Typer(
    help="Evolutionary search with an LLM, behind a screen that says whether it is worth it.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # importing rich would double the time that --help takes
    context_settings={"help_option_names": ["-h", "--help"]},
)

TaskFile = Annotated[Path, typer.Argument(metavar="TASK", help="A task file, or its folder.")]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run's folder; by default under runs/.")
]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY.PATH=VALUE", help="Change one setting.")
]
Force = Annotated[bool, typer.Option("--force", help="Search even if the screen refuses.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a summary.")]


def _bundled_tasks() -> list[tuple[str, str]]:
    from evosearch.task.bundled import tasks

    return list(tasks().items())


@app.callback()
def _any_command() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


@app.command()
def init(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[NAME]",
            help="A bundled task.",
            autocompletion=_bundled_tasks,
        ),
    ] = None,
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Where to put it; by default, NAME.")
    ] = None,
) -> None:
    """List the bundled tasks, or copy one. Never overwrites a file."""
    if name is None:
        listed = (f"  {task:21}{about}" for task, about in _bundled_tasks())
        print("Copy one of these with: evo init NAME DIR", *listed, sep="\n")
        return
    from evosearch.task import bundled
    from evosearch.task.file import json_schema

    with exit_codes(os_error=2):
        bundled.copy_task(name, folder := folder or Path(name), json.dumps(json_schema(), indent=1))
    print(f"Copied {name} to {folder}.")
    print(f"Check it with: {command('check', folder)}\nRun it with:   {command('search', folder)}")


@app.command()
def check(
    task: TaskFile,
    overrides: Overrides = None,
    sample: Annotated[
        bool, typer.Option("--sample", help="Time a server on a few proposals, which you pay for.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Score the start, show the first prompt, and estimate the cost."""
    from evosearch import api
    from evosearch.results.terminal.summary import checked

    with watched():
        found = api.check(task, overrides=overrides or (), sample=sample)
    print(_json(found) if as_json else checked(found))


@app.command()
def search(
    task: TaskFile,
    out: Out = None,
    overrides: Overrides = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Screen a task, then search if that is worth it."""
    from evosearch import api

    _run(partial(api.begin, task, out, overrides or (), force=force), as_json)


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

    _run(partial(api.begin, task, out, overrides or (), force=force, screen_only=True), as_json)


@app.command()
def resume(
    run: RunFolder, overrides: Overrides = None, force: Force = False, as_json: AsJson = False
) -> None:
    """Go on after a stop or a crash, or with more budget."""
    from evosearch import api

    _run(partial(api.reopen, run, overrides or (), force=force), as_json)


@app.command(context_settings={"ignore_unknown_options": True})  # further starts are negative
def show(
    run: RunFolder,
    query: Annotated[
        str | None, typer.Argument(metavar="[QUERY]", help="A query's number, best or start.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Summarise a run, or print a candidate and its prompt."""
    from evosearch.results.stored import reading
    from evosearch.results.terminal.summary import described, summary

    with exit_codes(), reading(run) as stored:
        if query is None:
            print(_json(stored.result) if as_json else summary(stored.result))
        else:
            record = stored.record(query)
            print(json.dumps(record._asdict(), indent=2) if as_json else described(record))


@app.command()
def report(run: RunFolder) -> None:
    """Rebuild a run's report.html, during the run too."""
    from evosearch import api

    with exit_codes():
        print(api.report(run))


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
    as_json: AsJson = False,
) -> None:
    """Run policies side by side, at equal budget, over seeds."""
    from evosearch import api
    from evosearch.results.terminal.comparison import tabulated

    names = policies.replace(",", " ").split() if policies else None
    try:
        with watched() as watcher:
            table = api.compare(
                task, out, names, seeds, epsilon=epsilon, overrides=overrides or (), watcher=watcher
            )
    except Unfinished as stop:
        say(f"{stop}\nTo go on, repeat the command with --out {stop.folder.parent}")
        os._exit(1)
    print(_json(table) if as_json else tabulated(table))


@app.command()
def gate(
    results: Annotated[
        Path, typer.Argument(metavar="RESULTS", help="A table of method, tier and score.")
    ],
    threshold: Annotated[float, typer.Option(help="Refuse at this R_screen or above.")] = 0.9,
    minimize: Annotated[bool, typer.Option("--minimize", help="Lower scores are better.")] = False,
    as_json: AsJson = False,
) -> None:
    """Apply the screen's rule to results measured elsewhere."""
    from evosearch.results.terminal.verdict import ruling
    from evosearch.screen import elsewhere

    with exit_codes():
        ruled = elsewhere.gate(results, threshold, "minimize" if minimize else "maximize")
    print(_json(ruled) if as_json else ruling(ruled))


@app.command()
def schema() -> None:
    """Print the JSON Schema of task files."""
    from evosearch.task.file import json_schema

    print(json.dumps(json_schema(), indent=1))


def _run(start: Callable[[Watcher], Result], as_json: bool) -> None:
    from evosearch.results.terminal.summary import summary

    shown = _json if as_json else summary
    try:
        with watched() as watcher:
            result = start(watcher)
    except Unfinished as stop:
        if stop.result:
            print(shown(stop.result), flush=True)
        say(f"{stop}\nTo go on: {command('resume', stop.folder)}")
        os._exit(1)  # all is saved, and unloading a model would take seconds
    print(shown(result))


def _json(model: BaseModel) -> str:
    return model.model_dump_json(indent=2, ensure_ascii=True)
