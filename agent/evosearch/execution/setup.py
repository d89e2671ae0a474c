"""Describes how a task's programs are evaluated, as plain data that any process can be sent."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from evosearch.execution.sandbox.rules import Rules


class Setup(NamedTuple):
    home: Path  # the task's folder
    program: list[Path]  # the original files
    evaluator: Path | None
    draw: Path | None
    command: str | None
    metric: str | None
    sign: int
    timeout: float
    rules: Rules
    private: list[Path]
    read: list[Path]
    write: list[Path]
    env: list[str]

    @property
    def code(self) -> list[Path]:
        return [*self.program, *filter(None, [self.evaluator])]

    @property
    def folders(self) -> list[Path]:
        """The task's own."""
        return [self.home, self.evaluator.parent if self.evaluator else self.home]


def folder_of(paths: Sequence[Path]) -> Path | None:
    """The nearest that holds all of a program's files."""
    return Path(os.path.commonpath([path.parent for path in paths])) if paths else None
