"""Notices when a candidate replaces a function that the evaluator relies on in the same process."""

import builtins
import time
from collections.abc import Iterator
from operator import is_
from pathlib import Path
from types import ModuleType

from evosearch.execution.sandbox.grants import PYTHON_FOLDERS, within

CLOCKS = {
    name + unit
    for name in (
        "clock_gettime",
        "monotonic",
        "perf_counter",
        "process_time",
        "thread_time",
        "time",
    )
    for unit in ("", "_ns")
} | {"default_timer"}
_OFTEN_PATCHED = ("sys", "warnings")  # their hooks are meant to be replaced


class Guard:
    """Watches the evaluator's own functions, and those of the modules that it has imported."""

    def __init__(self, evaluator: ModuleType) -> None:
        imported = (value for value in vars(evaluator).values() if isinstance(value, ModuleType))
        modules = {
            evaluator,
            time,
            builtins,
            *(m for m in imported if m.__name__ not in _OFTEN_PATCHED),
        }
        self._before = {module: vars(module).copy() for module in modules}

    def replacements(self) -> Iterator[str]:
        """Each as the reason for a failure."""
        for module, before in self._before.items():
            now = vars(module)
            if all(map(is_, before.values(), now.values(), strict=False)):
                continue
            for name, old in before.items():
                if (
                    callable(old)
                    and (new := now.get(name)) is not old
                    and (name in CLOCKS or not _is_a_librarys(new))
                ):
                    yield f"it replaces {module.__name__}.{name}"


def _is_a_librarys(function: object) -> bool:
    """Some libraries patch others as they are imported."""
    code = getattr(function, "__code__", None)
    return code is not None and within(Path(code.co_filename), PYTHON_FOLDERS)
