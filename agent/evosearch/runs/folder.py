"""Creates a run's folder, and writes files into it so that a crash cannot damage them."""

import io
import itertools
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ruamel.yaml import YAML

from evosearch.errors import TaskError
from evosearch.runs import journal
from evosearch.runs.history import History
from evosearch.task import Task, keys

SNAPSHOT, RESULT, REPORT = "task", "result.json", "report.html"


@contextmanager
def fresh(task_file: Path, out: Path | None) -> Iterator[tuple[Path, History]]:
    """A new run in `out`, or under runs/. One that fails its checks leaves nothing behind."""
    existed = out is not None and out.exists()
    folder = _claim(out) if out else invent(task_file)
    with closing(journal.Journal(folder)) as store:
        history = History(store)
        if history.opening:
            raise TaskError(f"{folder} already holds a run")
        try:
            yield folder, history
        finally:
            if not history.ending and not (history.usage and history.registration):
                for made in folder.glob(f"{journal.FILE}*"):
                    made.unlink()
                shutil.rmtree(folder / SNAPSHOT, ignore_errors=True)
                if not existed:
                    with suppress(OSError):
                        folder.rmdir()


def snapshot(folder: Path, task: Task) -> None:
    """Keep the task's settings, defaults included, and the code that they name."""
    settings = io.StringIO()
    YAML().dump(task.model_dump(mode="json", exclude_none=True), settings)
    write(folder / SNAPSHOT / "task.yaml", settings.getvalue())
    code = [file for file in task.code if not file.is_relative_to(folder.resolve() / SNAPSHOT)]
    for file in code:
        copy = folder / SNAPSHOT / file.relative_to(os.path.commonpath([f.parent for f in code]))
        copy.parent.mkdir(parents=True, exist_ok=True)
        text = file.read_bytes().decode("latin-1")  # which keeps every byte
        found = keys.found_in(text, file.name, keys.configured(task.models))
        copy.write_bytes(keys.redacted(text, dict.fromkeys(found, "[key]")).encode("latin-1"))


def write(path: Path, text: str) -> None:
    """Replace a file in one step, so that a crash leaves the old one whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        draft.write_bytes(text.encode(errors="replace"))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _claim(out: Path) -> Path:
    if (out / journal.FILE).exists():
        raise TaskError(f"{out} already holds a run: give another --out, or `evo resume` it")
    ours = (SNAPSHOT, RESULT, REPORT, "best", "best.*")
    if taken := [path for pattern in ours for path in out.glob(pattern)]:
        raise TaskError(f"a run would overwrite {taken[0]}: give another --out")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TaskError(f"cannot make the folder {out}: {error.strerror}") from None
    return out


def invent(task_file: Path, prefix: str = "") -> Path:
    name = task_file.resolve().parent.name if task_file.stem == "task" else task_file.stem
    stem = f"runs/{prefix}{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    while True:
        with suppress(FileExistsError):
            (folder := Path(next(names))).mkdir(parents=True)
            return folder
