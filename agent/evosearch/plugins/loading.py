"""Loads a plug-in's file, and says where its code went wrong."""

import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from pydantic import ValidationError

from evosearch.errors import RunError, TaskError
from evosearch.plugins.interface import Plugin
from evosearch.task import PluginTask
from evosearch.taskfile import explain

_MODULE = "evo_plugin"


def load(task: PluginTask) -> tuple[Plugin, list[Path]]:
    """The plug-in, and the files of its code."""
    with blamed(task.plugin, TaskError):
        module, files = _execute(task.plugin)
    classes = [
        value
        for value in vars(module).values()
        if inspect.isclass(value) and issubclass(value, Plugin) and value.__module__ == _MODULE
    ]
    if len(classes) != 1:
        raise TaskError(f"{task.plugin} should define one subclass of Plugin, not {len(classes)}")
    with blamed(task.plugin, TaskError):
        parameters = task.model_dump(mode="json")["parameters"]  # as a resume will read them
        try:
            return classes[0].model_validate(parameters | {"seed": task.seed}), files
        except ValidationError as invalid:
            raise TaskError(f"parameters: {explain(invalid.errors()[0], classes[0])}") from None


@contextmanager
def blamed(file: Path, failure: type[Exception] = RunError) -> Iterator[None]:
    """Turns an exception into a message, with the last line of `file` that it came through."""
    try:
        yield
    except TaskError, RunError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(file)]
        raise failure(f"{file}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error


def _execute(file: Path) -> tuple[ModuleType, list[Path]]:
    """It can import the modules beside it. They are then forgotten, as names may recur."""
    beside = {path.stem: path for path in file.parent.glob("*.py") if path.stem not in sys.modules}
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = str(file)
    sys.path.insert(0, str(file.parent))
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    finally:
        sys.path.remove(str(file.parent))
        imported = [path for name, path in beside.items() if sys.modules.pop(name, None)]
    return module, [file, *imported]
