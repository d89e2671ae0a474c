"""LLM-driven evolutionary search over programs and few-shot exemplars, behind a cheap screen."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evosearch.errors import RunError, TaskError

if TYPE_CHECKING:
    from evosearch.api import Interrupted, Stopped, resume, search
    from evosearch.comparing.contest import compare
    from evosearch.runs.result import Result
    from evosearch.screen.elsewhere import gate

__all__ = [
    "Interrupted",
    "Result",
    "RunError",
    "Stopped",
    "TaskError",
    "compare",
    "gate",
    "resume",
    "search",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        module = {"compare": "comparing.contest", "gate": "screen.elsewhere"}.get(name, "api")
        return getattr(import_module(f"evosearch.{module}"), name)
    raise AttributeError(name)


# `search` is also a subpackage, whose first import would bind it over the function.
import_module("evosearch.search")
del globals()["search"]
