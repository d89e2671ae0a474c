"""A function as an evaluator: it is saved with the run, for the sandbox and for a resume."""

import base64
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from evosearch.errors import TaskError
from evosearch.runs.folder import SNAPSHOT, write

_MODULE = '''"""The evaluator that was given as a function, pickled."""

import base64
import pickle

evaluate = pickle.loads(base64.b64decode({!r}))
'''


def saved(function: Callable[..., Any], run: Path) -> Path:
    """With the modules beside the caller's script, which the sandbox may be unable to import."""
    with ExitStack() as by_value:
        for module in _modules_in({Path.cwd(), Path(sys.path[0]).resolve()}):
            cloudpickle.register_pickle_by_value(module)
            by_value.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            pickled = base64.b64encode(cloudpickle.dumps(function))
        except Exception as error:
            raise TaskError(f"the evaluator cannot be sent to the sandbox: {error}") from None
    write(file := run.resolve() / SNAPSHOT / "function.py", _MODULE.format(pickled))
    return file


def _modules_in(folders: set[Path]) -> list[ModuleType]:
    names = {file.stem: file for folder in folders for file in folder.glob("*.py")}
    loaded = ((sys.modules.get(name), str(file)) for name, file in names.items())
    return [module for module, file in loaded if module and vars(module).get("__file__") == file]
