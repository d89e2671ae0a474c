"""Loads a plug-in's file, and says where its code went wrong."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ValidationError

from evosearch.errors import RunError, TaskError
from evosearch.plugins.base import Plugin
from evosearch.task.file import explain

_MODULE = "evo_plugin"


def load(file: Path, parameters: dict[str, Any]) -> Plugin:
    with blamed([file], lambda: TaskError):
        module, files = _execute(file)
        classes = [
            value
            for value in vars(module).values()
            if inspect.isclass(value) and issubclass(value, Plugin) and value.__module__ == _MODULE
        ]
        if len(classes) != 1:
            raise TaskError(f"{file} should define one subclass of Plugin, not {len(classes)}")
        [kind] = classes
        if kind.score is Plugin.score and kind.evaluate_genome is Plugin.evaluate_genome:
            raise TaskError(f"{file}: {kind.__name__} is abstract until it defines score(genome)")
        kind.source_files = files
        try:
            return kind.model_validate(parameters)
        except ValidationError as invalid:
            raise TaskError(f"parameters: {explain(invalid.errors()[0], kind)}") from None


@contextmanager
def blamed(files: Sequence[Path], failure: Callable[[], type[Exception]]) -> Iterator[None]:
    """Turns an exception into a message that names a line of the first file, if there is one."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if not files or isinstance(error, TaskError | RunError):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(files[0])]
        place = f"{files[0]}{''.join(lines[-1:])}"
        raise failure()(f"{place}: {type(error).__name__}: {error}") from error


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
