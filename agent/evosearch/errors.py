"""The ways that a command fails. Each carries a message meant for the user."""

from pathlib import Path
from typing import Any


class TaskError(Exception):
    """The task, its files or the command line are wrong. The command exits 2."""


class RunError(Exception):
    """The run could not finish. What it paid for is in the journal, and the command exits 1."""


class Unfinished(BaseException):
    """The run ended early, and can be resumed from `folder`."""

    def __init__(self, reason: str, folder: Path, result: Any) -> None:
        super().__init__(reason)
        self.folder = folder
        self.result = result  # the Result so far; None if that could not be written

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.folder, self.result)


class Stopped(Unfinished, RunError):
    """By a failure."""


class Interrupted(Unfinished, KeyboardInterrupt):
    """By Ctrl-C."""
