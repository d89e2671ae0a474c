"""LLM-driven evolutionary search over programs and few-shot exemplars, behind a cheap screen."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evosearch.errors import Interrupted, RunError, Stopped, TaskError

if TYPE_CHECKING:
    from evosearch.api import check, load, report, resume, search
    from evosearch.comparing.contest import compare
    from evosearch.runs.progress import Progress
    from evosearch.runs.result import Result
    from evosearch.screen.elsewhere import gate
    from evosearch.task import ExemplarTask, PluginTask, ProgramTask

__all__ = [
    "ExemplarTask",
    "Interrupted",
    "PluginTask",
    "ProgramTask",
    "Progress",
    "Result",
    "RunError",
    "Stopped",
    "TaskError",
    "check",
    "compare",
    "gate",
    "load",
    "report",
    "resume",
    "search",
]
_HOMES = {
    "compare": "comparing.contest",
    "gate": "screen.elsewhere",
    "Progress": "runs.progress",
    "Result": "runs.result",
    **dict.fromkeys(["ExemplarTask", "PluginTask", "ProgramTask"], "task"),
}


def __getattr__(name: str) -> Any:
    """Imports wait until they are needed, so that `evo --help` is quick."""
    if name in __all__:
        return getattr(import_module(f"evosearch.{_HOMES.get(name, 'api')}"), name)
    raise AttributeError(name)


def __dir__() -> list[str]:
    return __all__


# `search` is also a subpackage, whose first import would bind it over the function.
import_module("evosearch.search")
del globals()["search"]
