"""A function as an evaluator: it is saved with the run, for the sandbox and for a resume."""

import base64
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle

from evosearch.errors import TaskError
from evosearch.runs.folder import SNAPSHOT, write
from evosearch.sandbox.grants import PYTHON_FOLDERS, is_dedicated, within
from evosearch.task import ProgramTask

FILE = "pickled-evaluator.py"
_MODULE = '''"""The evaluator that was given as a function."""

import base64
import pickle
import sys

sys.path += {folders!r}
evaluate = pickle.loads(base64.b64decode({pickled!r}))
'''


def saved(task: ProgramTask, function: Callable[..., Any], run: Path) -> ProgramTask:
    """Modules go by name. Their values may be secrets that they read from the environment."""
    try:
        pickled = base64.b64encode(cloudpickle.dumps(function))
    except Exception as error:
        raise TaskError(f"the evaluator cannot be sent to the sandbox: {error}") from None
    folders, file = _import_roots(function), run.resolve() / SNAPSHOT / FILE
    write(file, _MODULE.format(folders=list(map(str, folders)), pickled=pickled))
    sandbox = task.sandbox.model_copy(update={"read": [*task.sandbox.read, *folders]})
    return task.model_copy(update={"evaluator": file, "sandbox": sandbox})


def _import_roots(function: Callable[..., Any]) -> list[Path]:
    """The folder from which its module was imported, which is as an evaluator file's own."""
    name = getattr(function, "func", function).__module__  # of a partial too
    if not (file := getattr(sys.modules.get(name), "__file__", None)) or not Path(file).is_file():
        return []
    root = Path(file).resolve().parents[name.count(".") + file.endswith("__init__.py")]
    return [root] if is_dedicated(root) and not within(root, PYTHON_FOLDERS) else []
