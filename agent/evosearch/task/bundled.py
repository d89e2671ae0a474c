"""Finds and copies the prompts and tasks that ship with the package."""

import os
from pathlib import Path

from evosearch.errors import TaskError

SCHEMA = "task.schema.json"
BLANKS = ("program", "exemplars")


def bundled(folder: str) -> Path:
    """A wheel has the folder inside the package, and a checkout at its root."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parents[1] / folder


def tasks() -> dict[str, str]:
    """What each is, from its opening comment. The blank ones come first."""
    files = bundled("tasks").glob("*/task.yaml")
    return {
        file.parent.name: file.read_text("utf-8").partition("\n")[0].removeprefix("# ")
        for file in sorted(files, key=lambda file: (file.parent.name not in BLANKS, file))
    }


def copy_task(name: str, destination: Path, schema: str) -> None:
    """With the `schema`, through which editors complete its task files."""
    if name not in tasks():
        raise TaskError(f"no bundled task is named {name}; choose from {', '.join(tasks())}")
    modeline = f"# yaml-language-server: $schema={SCHEMA}\n".encode()
    files = {
        file.name: modeline * (file.suffix == ".yaml") + file.read_bytes()
        for file in (bundled("tasks") / name).iterdir()
        if file.is_file()
    }
    files[SCHEMA] = schema.encode()
    for path in map(destination.joinpath, files):
        if os.path.lexists(path):
            raise TaskError(f"{path} already exists; nothing was copied")
    destination.mkdir(parents=True, exist_ok=True)
    for file_name, content in files.items():
        (destination / file_name).write_bytes(content)
