"""Finds a run's task again, after the project that holds both has been renamed or copied."""

import filecmp
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from evosearch.runs.folder import SNAPSHOT
from evosearch.task.fields import FUNCTION_FILE

MAX_DEPTH = 6  # of the run and of the task, inside the project


def relocated(opening: dict[str, Any], run: Path) -> dict[str, Any]:
    """The record of a run's last start, with the paths that its files have now."""
    if opening.get("run") == str(run):
        return opening
    origin, task = Path(opening["origin"]), dict(opening["task"])
    if FUNCTION_FILE.fullmatch(name := Path(task.get("evaluator") or "").name):
        task["evaluator"] = str(run / SNAPSHOT / name)
    old = origin.parent.resolve()
    files = [file for file in _paths_in(task) if not file.is_relative_to(run)]
    for home in _homes(old, run):
        moved = {file: Path(rebased(str(file), old, home)) for file in files}
        found = {file for file in files if os.path.isfile(moved[file])}  # noqa: PTH113  (never raises)
        # The first release did not record where the run was, so this may be another task's folder.
        alike = "run" in opening or all(_may_be_a_copy(file, moved[file]) for file in found)
        inside = (moved[file] for file in files if file.is_relative_to(old))
        if found and alike and all(map(os.path.exists, inside)):
            task, origin = rebased(task, old, home, os.path.exists), home / origin.name
            break
    return opening | {"origin": str(origin), "task": task}


def rebased(settings: Any, old: Path, new: Path, accept: Callable[[str], bool] = bool) -> Any:
    """With each path as far from the folder `new` as it was from `old`."""
    match settings:
        case dict():
            return {key: rebased(value, old, new, accept) for key, value in settings.items()}
        case list():
            return [rebased(value, old, new, accept) for value in settings]
        case str() if settings.startswith("/"):
            moved = os.path.normpath(new / os.path.relpath(settings, old))
            return moved if accept(moved) else settings
    return settings


def _paths_in(settings: Any) -> list[Path]:
    if isinstance(settings, dict | list):
        values = settings.values() if isinstance(settings, dict) else settings
        return [path for value in values for path in _paths_in(value)]
    return [Path(settings)] if isinstance(settings, str) and settings.startswith("/") else []


def _homes(old: Path, run: Path) -> Iterator[Path]:
    """Where the task's folder could be, the nearest to the run first."""
    for project in run.parents[:MAX_DEPTH]:
        for above in [old, *old.parents][:MAX_DEPTH]:
            yield project / old.relative_to(above)


def _may_be_a_copy(old: Path, new: Path) -> bool:
    return not old.is_file() or filecmp.cmp(old, new, shallow=False)
