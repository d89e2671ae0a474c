"""Saves an evaluator that was given as a function, for the sandbox and for a resume."""

import base64
import io
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zlib import crc32

import cloudpickle

from evosearch.errors import TaskError
from evosearch.execution.sandbox.grants import PYTHON_FOLDERS, is_dedicated, within
from evosearch.task import ProgramTask, keys
from evosearch.task.fields import FUNCTION_FILE
from evosearch.task.models import is_credential

log = logging.getLogger(__name__)

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_MODULE = '''"""The evaluator that was given as a function."""

import base64
import io
import os
import pickle
import io
import logging
import sys
from zlib import crc32


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, redacted):
        return redacted


sys.path += map(os.path.abspath, {folders!r})
evaluate = _Unpickler(io.BytesIO(base64.b64decode({pickled!r}))).load()
'''


def saved(
    task: ProgramTask, function: Callable[..., Any], home: Path, snapshot: Path
) -> ProgramTask:
    """Modules go by name. Their values may be secrets that they read from the environment."""
    known = keys.configured(task.models)
    try:
        _Pickler(known).dump(function)  # to find the keys, which may be used before they are named
        (pickler := _Pickler(known)).dump(function)
    except Exception as error:
        raise TaskError(f"the evaluator cannot be sent to the sandbox: {error}") from None
    if pickler.redacted:
        log.warning("The evaluator refers to an API key, which it gets as [key] in the sandbox.")
    pickled, folders = base64.b64encode(pickler.file.getvalue()), _import_roots(function)
    # Relative where possible, so that the project can move.
    names = [str(f.relative_to(home) if f.is_relative_to(home) else f) for f in folders]
    file = snapshot.resolve() / f"pickled-evaluator-{PYTHON}-{crc32(pickled):08x}.py"
    snapshot.mkdir(exist_ok=True)
    file.write_text(_MODULE.format(folders=names, pickled=pickled), "utf-8")
    read = list(dict.fromkeys([*task.sandbox.read, *folders]))
    sandbox = task.sandbox.model_copy(update={"read": read})
    return task.model_copy(update={"evaluator": file, "sandbox": sandbox})


def require_loadable(task: ProgramTask) -> None:
    """A pickled function holds bytecode, which crashes any Python but the one that wrote it."""
    file = task.evaluator_file
    if not (file and (saved := FUNCTION_FILE.fullmatch(file.name))) or saved[1] == PYTHON:
        return
    if b"CodeType" in base64.b64decode(file.read_text("utf-8").split("'")[-2]):
        writer = f"Python {saved[1]}" if saved[1] else "a Python whose version was not recorded"
        raise TaskError(
            f"this run's evaluator is a function that was saved by {writer}, and this is Python "
            f"{PYTHON}. Give it again, with evosearch.resume(run, evaluator=function)"
        )


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves out the `known` keys, and adds to them the `api_key` entries that it meets."""

    def __init__(self, known: set[str]) -> None:
        self.file = io.BytesIO()
        self.redacted = False
        self._known = known
        super().__init__(self.file)

    def persistent_id(self, value: object) -> str | bytes | None:
        if isinstance(value, dict):
            entries = (
                v for k, v in value.items() if isinstance(k, str) and keys.KEY_NAME.search(k)
            )
            self._known.update(v for v in entries if isinstance(v, str) and is_credential(v))
        elif isinstance(value, str | bytes):
            text = value if isinstance(value, str) else value.decode("latin-1")
            if found := keys.found_in(text, "", self._known):
                self.redacted, text = True, keys.redacted(text, dict.fromkeys(found, "[key]"))
                return text if isinstance(value, str) else text.encode("latin-1")
        return None


def _import_roots(function: Callable[..., Any]) -> list[Path]:
    """The folder from which its module was imported, which is as an evaluator file's own."""
    name = getattr(function, "func", function).__module__  # of a partial too
    if not (file := getattr(sys.modules.get(name), "__file__", None)) or not Path(file).is_file():
        return []
    root = Path(file).resolve().parents[name.count(".") + file.endswith("__init__.py")]
    return [root] if is_dedicated(root) and not within(root, PYTHON_FOLDERS) else []
