"""Starting and resuming runs."""

import asyncio
from collections.abc import Iterable
from contextlib import closing, suppress
from os import PathLike
from pathlib import Path
from typing import Any

from evosearch.engine import Engine
from evosearch.errors import RunError, TaskError
from evosearch.runs import folder as folders
from evosearch.runs import journal
from evosearch.runs.history import History, Watcher
from evosearch.runs.journal import Journal
from evosearch.runs.result import Result
from evosearch.task import PluginTask, Task
from evosearch.taskfile import load_task, revise_task

StrPath = str | PathLike[str]

# Scores already in the journal, or the screen's verdict, would no longer hold if these changed.
_FIXED = (
    "kind",
    "direction",
    "seed",
    "screen",
    "shots",
    "candidates",
    "format",
    "metric",
    "calibrate",
    "program",
    "starts",
    "evaluator",
    "command",
    "constraints",
    "tie_breaks",
    "plugin",
    "parameters",
    "policy",
)


class Unfinished(BaseException):
    """The run ended early, and can be resumed from `folder`."""

    def __init__(self, reason: str, folder: Path, result: Result | None) -> None:
        super().__init__(reason)
        self.folder = folder
        self.result = result  # what it had so far; None if that could not be written


class Stopped(Unfinished, RunError):
    """By a failure."""


class Interrupted(Unfinished, KeyboardInterrupt):
    """By Ctrl-C."""


def search(
    task: StrPath,
    out: StrPath | None = None,
    force: bool = False,
    *,
    overrides: Iterable[str] = (),
    screen_only: bool = False,
    watcher: Watcher | None = None,
) -> Result:
    """Screen the task, and search unless the screen refuses. `overrides` are as for `--set`."""
    return begin(task, out, overrides, watcher, force=force, screen_only=screen_only)


def begin(
    task: StrPath,
    out: StrPath | None,
    overrides: Iterable[str],
    watcher: Watcher | None,
    force: bool = False,
    screen_only: bool = False,
    policy: str | None = None,
) -> Result:
    """Start a run. A `policy` runs alone, in place of the screen and the search."""
    origin = task_file(task)
    settings = load_task(origin, overrides)
    if isinstance(settings, PluginTask) and not screen_only:
        policy = policy or settings.policy
    opening = {
        "origin": str(origin.absolute()),
        "force": force,
        "screen_only": screen_only,
        "policy": policy,
    }
    with folders.fresh(origin, None if out is None else Path(out)) as (folder, history):
        history.record("task", **opening, task=settings.model_dump(mode="json"))
        return _run(settings, opening, folder, history, watcher)


def resume(
    run: StrPath,
    force: bool = False,
    *,
    overrides: Iterable[str] = (),
    watcher: Watcher | None = None,
) -> Result:
    """Go on with a stopped run, or extend a finished one."""
    folder = Path(run)
    if not (folder / journal.FILE).is_file():
        raise TaskError(f"{folder} is not a run's folder: it has no {journal.FILE}")
    with closing(Journal(folder)) as store:
        history = History(store)
        if not (opening := history.opening):
            raise TaskError(f"{folder} stopped before it began: delete it and search again")
        origin = Path(opening["origin"])
        task = revise_task(opening["task"], origin, overrides)
        revised = task.model_dump(mode="json")
        fields = type(task).model_fields
        for key in filter(fields.__contains__, _FIXED):
            # A run that is older than a setting had its default.
            stored = opening["task"].get(key, fields[key].default)
            if revised[key] not in (stored, [stored]):  # a lone path is read as a list of one
                raise TaskError(f"{key} was fixed when this run began, and cannot change")
        if len(revised.get("other_models", ())) < len(opening["task"].get("other_models", ())):
            raise TaskError("other_models can change, but not shrink: each is an arm of this run")
        if task.budget.queries < (asked := history.count):
            raise TaskError(f"budget.queries counts the whole run, which has asked for {asked}")
        reopening = {
            "origin": opening["origin"],
            "force": force or opening["force"],
            "screen_only": opening["screen_only"] and history.verdict is None,
            "policy": opening.get("policy"),
        }
        return _run(task, reopening, folder, history, watcher)


def task_file(task: StrPath) -> Path:
    return Path(task) / "task.yaml" if Path(task).is_dir() else Path(task)


def _run(
    task: Task, opening: dict[str, Any], folder: Path, history: History, watcher: Watcher | None
) -> Result:
    history.watcher = watcher
    engine = Engine(task, Path(opening["origin"]).parent, folder, history)
    try:
        return engine.deliver(*asyncio.run(engine.run(opening)))
    except (Exception, KeyboardInterrupt) as error:
        if not engine.began or (isinstance(error, TaskError) and not history.usage):
            raise  # a check failed, before anything was spent
        interrupted = isinstance(error, KeyboardInterrupt)
        reason = "interrupted" if interrupted else str(error)
        result = None
        with suppress(OSError, RunError):  # a full disk may be why we are here
            result = engine.deliver("stopped", reason)
        if isinstance(error, RunError | TaskError | OSError | KeyboardInterrupt):
            raise (Interrupted if interrupted else Stopped)(reason, folder, result) from error
        raise
