"""The settings of a task that searches a user's own kind of candidate."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    model_validator,
)

from evosearch.task.common import Direction, TaskBase
from evosearch.task.fields import (
    File,
)
from evosearch.task.models import ModelSettings


class PluginTask(TaskBase):
    kind: Literal["plugin"] = "plugin"
    plugin: File
    parameters: dict[str, Any] = {}
    policy: str | None = None
    direction: Direction = "maximize"
    model: ModelSettings | None = None
    concurrency: int = Field(
        default_factory=lambda task: 16 if task.get("model") else 1, ge=1, le=4096
    )

    @property
    def models(self) -> list[ModelSettings]:
        return [self.model] if self.model else []

    @property
    def code(self) -> list[Path]:
        return [self.plugin]

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if (self.budget.tokens or self.budget.dollars) and not self.model:
            raise ValueError(
                "without `model` a plug-in calls no model, so it spends no tokens or dollars"
            )
        if "seed" in self.parameters:
            raise ValueError("seed is a key of the task, not one of its parameters")
        return self
