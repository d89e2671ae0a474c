"""LLM-driven evolutionary search over programs and few-shot exemplars, behind a cheap screen."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evosearch.errors import Interrupted, RunError, Stopped, TaskError

if TYPE_CHECKING:
    from evosearch.api import check, compare, load, report, resume, search
    from evosearch.results.progress import Progress
    from evosearch.results.result import Result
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


def __getattr__(name: str) -> Any:
    """Imports wait until they are needed, so that `evo --help` is quick."""
    if name not in __all__:
        raise AttributeError(name)
    home = "task" if name.endswith("Task") else "screen.elsewhere" if name == "gate" else "api"
    return getattr(import_module(f"evosearch.{home}"), name)


def __dir__() -> list[str]:
    return __all__
