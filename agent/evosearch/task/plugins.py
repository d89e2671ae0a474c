"""The settings of a task that searches a user's own kind of candidate."""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import (
    model_validator,
)

from evosearch.task.common import Direction, TaskBase
from evosearch.task.fields import (
    File,
)


class PluginTask(TaskBase):
    kind: Literal["plugin"] = "plugin"
    plugin: File
    parameters: dict[str, Any] = {}
    policy: str | None = None
    direction: Direction = "maximize"
    concurrency: ClassVar[int] = 1  # its methods are plain calls

    @property
    def code(self) -> list[Path]:
        return [self.plugin]

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.budget.tokens or self.budget.dollars:
            raise ValueError("a plug-in calls no model, so it spends no tokens or dollars")
        if "seed" in self.parameters:
            raise ValueError("seed is a key of the task, not one of its parameters")
        return self
