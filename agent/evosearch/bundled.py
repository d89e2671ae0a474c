"""The prompts and tasks that ship with the package."""

import os
import shutil
from pathlib import Path

from evosearch.errors import TaskError


def bundled(folder: str) -> Path:
    """A wheel has the folder inside the package, and a checkout at its root."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parents[1] / folder


def task_names() -> list[str]:
    return sorted(path.parent.name for path in bundled("tasks").glob("*/task.yaml"))


def copy_task(name: str, destination: Path) -> None:
    if name not in task_names():
        raise TaskError(f"no bundled task is named {name}; choose from {', '.join(task_names())}")
    files = [path for path in (bundled("tasks") / name).iterdir() if path.is_file()]
    for file in files:
        if os.path.lexists(destination / file.name):
            raise TaskError(f"{destination / file.name} already exists; nothing was copied")
    destination.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copyfile(file, destination / file.name)
