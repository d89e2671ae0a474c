"""A task's files on another machine, where each lies at its own path under one new root."""

import os
import shutil
from pathlib import Path

from evosearch.errors import TaskError
from evosearch.programs.isolation import is_secret, own_folders
from evosearch.sandbox.grants import PYTHON_FOLDERS, is_dedicated
from evosearch.task import ProgramTask

MAX_BYTES = 400 * 10**6  # Ray takes 500 MiB


def under(root: Path, path: Path) -> Path:
    return root / path.relative_to(path.anchor)


def pack(task: ProgramTask, home: Path, run_marker: str, root: Path) -> None:
    """Its folders, less what no candidate may read, and the files that it names."""

    def ships(path: Path) -> bool:
        junk = path in PYTHON_FOLDERS or path.name == "__pycache__"
        return not (junk or path in task.sandbox.write or is_secret(run_marker, path))

    files = {path for path in [*task.code, *task.private, task.draw] if path and path.is_file()}
    for top in {*filter(is_dedicated, own_folders(task, home)), *task.private}:
        for parent, folders, names in os.walk(top):
            folders[:] = [name for name in folders if ships(Path(parent, name))]
            files |= {path for name in names if ships(path := Path(parent, name))}
    files = set(filter(Path.is_file, files))
    if sum(file.lstat().st_size for file in files) > MAX_BYTES:
        raise TaskError(
            f"{home} holds over {MAX_BYTES // 10**6} MB, too much to send to Ray's workers: "
            "put large files elsewhere, at the same path on each, and name them in sandbox.read"
        )
    for file in files:
        # A copy through a link would make a secret readable under another name.
        target = file.resolve()
        if target == file or (target in files and not _within(target, task.private)):
            under(root, file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, under(root, file))
    under(root, home).mkdir(parents=True, exist_ok=True)


def rerooted(task: ProgramTask, root: Path) -> ProgramTask:
    """A path that was not sent stays as it is."""

    def moved(paths: list[Path]) -> list[Path]:
        return [under(root, path) if under(root, path).exists() else path for path in paths]

    changes = {
        "program": moved(task.program),
        "private": [*task.private, *moved(task.private)],
        "evaluator": task.evaluator_file and under(root, task.evaluator_file),
        "draw": task.draw and under(root, task.draw),
        "sandbox": task.sandbox.model_copy(update={"read": _granted(task, root)}),
    }
    return task.model_copy(update=changes)


def _granted(task: ProgramTask, root: Path) -> list[Path]:
    return [p for path in task.sandbox.read for p in (path, under(root, path)) if p.exists()]


def _within(path: Path, folders: list[Path]) -> bool:
    return any(map(path.is_relative_to, folders))
