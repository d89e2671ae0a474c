"""The public functions: starting, resuming and checking runs, and reading them back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, cast

from evosearch.errors import Interrupted, RunError, Stopped, TaskError
from evosearch.results.check import Check
from evosearch.results.delivery import deliver
from evosearch.results.progress import MILESTONES, Progress
from evosearch.results.records import Record, records
from evosearch.results.report.page import write_report
from evosearch.results.result import Result
from evosearch.results.stored import reading
from evosearch.runs import folder as folders
from evosearch.runs.engine import Engine
from evosearch.runs.history import History, Watcher
from evosearch.runs.journal import FILE, Event, Journal
from evosearch.runs.kinds import class_of
from evosearch.runs.relocation import relocated
from evosearch.screen.registration import require_unchanged
from evosearch.task import Task, keys
from evosearch.task.file import load_task, revise_task

if TYPE_CHECKING:
    import pandas as pd

    from evosearch.results.comparing.table import Table

StrPath = str | PathLike[str]
TaskLike = StrPath | Task | Mapping[str, Any]
Callback = Callable[[Progress], object]


def search(
    task: TaskLike,
    out: StrPath | None = None,
    force: bool = False,
    *,
    overrides: Iterable[str] = (),
    screen_only: bool = False,
    on_progress: Callback | None = None,
) -> Result:
    """Screen the task, and search unless the screen refuses. `overrides` are as for `--set`."""
    return begin(task, out, overrides, _watcher(on_progress), force, screen_only)


def resume(
    run: StrPath,
    force: bool = False,
    *,
    overrides: Iterable[str] = (),
    on_progress: Callback | None = None,
    evaluator: Callable[[str], Any] | None = None,
) -> Result:
    """Go on with a stopped run, or extend a finished one.

    If its evaluator is a function that another Python saved, give that again as `evaluator`.
    """
    return reopen(Path(run), overrides, _watcher(on_progress), force, evaluator)


def check(task: TaskLike, *, overrides: Iterable[str] = (), sample: bool = False) -> Check:
    """Score the start and estimate a run. With `sample`, a server is also timed."""
    settings, origin = settings_of(task, overrides)
    with TemporaryDirectory() as scratch, closing(Journal(folder := Path(scratch))) as store:
        settings, history = _recordable(settings, origin, folder), History(store)
        found = Engine(settings, origin.parent, folder, history).check(sample)
        return Check.of(settings, *found, history.committed)


def compare(
    task: TaskLike,
    out: StrPath | None = None,
    policies: Sequence[str] | None = None,
    seeds: int = 3,
    *,
    epsilon: float | None = None,
    overrides: Iterable[str] = (),
    watcher: Watcher | None = None,
) -> Table:
    """Each run gets the task's whole budget and no screen. Seeds count up from the task's own."""
    from evosearch.results.comparing.contest import contest

    def run_one(changes: list[str], run: Path, policy: str) -> Result:
        if (run / FILE).exists():
            return reopen(run, [f"budget={settings.budget.model_dump_json()}"], watcher)
        return begin(task, run, [*overrides, *changes], watcher, policy=policy)

    settings, origin = settings_of(task, overrides := list(overrides))
    return contest(settings, origin, Path(out) if out else None, policies, seeds, epsilon, run_one)


def report(run: StrPath) -> Path:
    """Write a run's report.html anew, even while the run goes on."""
    with reading(Path(run)) as stored:
        return write_report(stored)


def load(run: StrPath) -> "pd.DataFrame":  # noqa: UP037  (or inspect.signature fails on it)
    """A row for each candidate of a run, indexed by its query."""
    import pandas as pd

    with reading(Path(run)) as (task, history, _):
        table = pd.DataFrame(list(records(history, task)), columns=list(Record._fields))
    return table.set_index("query").sort_index()


def settings_of(task: TaskLike, overrides: Iterable[str]) -> tuple[Task, Path]:
    """With its file. A task that has none is treated as if it lay in the working directory."""
    if isinstance(task, str | PathLike):
        origin = Path(task) / "task.yaml" if Path(task).is_dir() else Path(task)
        return load_task(origin, overrides), origin.absolute()
    return revise_task(dict(task), origin := Path.cwd() / "task.yaml", overrides), origin


def begin(
    task: TaskLike,
    out: StrPath | None,
    overrides: Iterable[str],
    watcher: Watcher | None,
    force: bool = False,
    screen_only: bool = False,
    policy: str | None = None,
) -> Result:
    """Start a run. A `policy` runs alone, in place of the screen and the search."""
    settings, origin = settings_of(task, overrides)
    policy = policy or (None if screen_only else getattr(settings, "policy", None))
    opening = {"origin": str(origin), "force": force, "screen_only": screen_only, "policy": policy}
    with folders.fresh(origin, None if out is None else Path(out)) as (folder, history):
        settings, opening["run"] = _recordable(settings, origin, folder), str(folder.resolve())
        history.record("task", **opening, task=settings.model_dump(mode="json"))
        return _run(settings, opening, folder, history, watcher)


def reopen(
    folder: Path,
    overrides: Iterable[str],
    watcher: Watcher | None,
    force: bool = False,
    evaluator: Callable[[str], Any] | None = None,
) -> Result:
    with closing(Journal.existing(folder)) as store:
        history = History(store)
        if not history.opening:
            raise TaskError(f"{folder} stopped before it began: delete it and search again")
        opening = relocated(history.opening, folder.resolve())
        task = revise_task(opening["task"], origin := Path(opening["origin"]), overrides)
        require_unchanged(opening["task"], task)
        if evaluator:
            if not getattr(task, "evaluates_by_function", False):
                raise TaskError("this run's evaluator is not a function, so none can replace it")
            task = task.model_copy(update={"evaluator": evaluator})
        task = _recordable(task, origin, folder)
        if task.budget.queries < (asked := history.count):
            raise TaskError(f"budget.queries counts the whole run, which has asked for {asked}")
        reopening = {
            "origin": opening["origin"],
            "run": str(folder.resolve()),
            "force": force or opening["force"],
            "screen_only": opening["screen_only"] and history.verdict is None,
            "policy": opening["policy"],
        }
        return _run(task, reopening, folder, history, watcher)


def _recordable(task: Task, origin: Path, folder: Path) -> Task:
    home, snapshot = origin.parent.resolve(), folder / folders.SNAPSHOT
    task = cast(Task, class_of(task).recordable_task(task, home, snapshot))
    if keys.found_in(task.model_dump_json(), "", keys.configured(task.models)):
        raise TaskError("the task holds an API key, and runs record it: use model.api_key_env")
    return task


def _watcher(callback: Callback | None) -> Watcher:
    def watch(history: History, event: Event) -> None:
        if callback and event.kind in MILESTONES:
            callback(Progress.of(history, event))

    return watch


def _run(
    task: Task, opening: dict[str, Any], folder: Path, history: History, watcher: Watcher | None
) -> Result:
    history.watcher = watcher
    engine = Engine(task, Path(opening["origin"]).parent, folder, history)
    try:
        return deliver(task, history, folder, engine.finish(*engine.run(opening)))
    except (Exception, KeyboardInterrupt) as error:
        if not engine.began or (isinstance(error, TaskError) and not history.usage):
            raise  # a check failed, before anything was spent
        interrupted = isinstance(error, KeyboardInterrupt)
        reason = "interrupted" if interrupted else str(error)
        result = None
        with suppress(OSError, RunError):  # a full disk may be why we are here
            result = deliver(task, history, folder, engine.finish("stopped", reason))
        if isinstance(error, RunError | TaskError | OSError | KeyboardInterrupt):
            raise (Interrupted if interrupted else Stopped)(reason, folder, result) from error
        raise
