"""The settings that every kind of task has."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    model_validator,
)

from evosearch.task.fields import (
    Count,
    File,
    Settings,
)
from evosearch.task.models import ModelSettings

Direction = Literal["maximize", "minimize"]


def sign_of(direction: Direction) -> int:
    return 1 if direction == "maximize" else -1


class BudgetSettings(Settings):
    queries: Count = Field(default=200, le=1_000_000)
    tokens: Count | None = None
    dollars: PositiveFloat | None = None
    seconds: PositiveFloat | None = None
    target: float | None = None


class PoolSettings(Settings):
    size: int = Field(default=16, ge=1, le=1024)


class Split(Settings):
    generation: NonNegativeFloat = 0
    mutation: NonNegativeFloat = 0
    recombination: NonNegativeFloat = 0

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not (self.generation or self.mutation or self.recombination):
            raise ValueError("give at least one operator a share")
        return self


class AllocatorSettings(Settings):
    split: Split | None = None
    min_share: float = Field(default=0.1, gt=0, le=1 / 3)


class ScreenSettings(Settings):
    threshold: float = Field(default=0.9, gt=0, le=1)
    queries: Count | None = None
    frontier: Literal["projected", "measured"] = "projected"
    known_best: float | None = None


class TaskBase(Settings):
    budget: BudgetSettings = BudgetSettings()
    pool: PoolSettings = PoolSettings()
    allocator: AllocatorSettings = AllocatorSettings()
    screen: ScreenSettings = ScreenSettings()
    seed: int = Field(default=0, ge=0)

    @property
    def sign(self) -> int:
        """Turns a score into a utility."""
        return sign_of(getattr(self, "direction", "maximize"))

    @property
    def models(self) -> list[ModelSettings]:
        return []

    @property
    def code(self) -> list[Path]:
        """The files that a run keeps a copy of."""
        return []

    @property
    def evaluates_on_gpu(self) -> bool:
        """Whether evaluations need some of this machine's GPU memory."""
        return False

    def score_of(self, utility: float) -> float:
        return self.sign * utility + 0.0  # never -0.0

    @model_validator(mode="before")
    @classmethod
    def _empty_is_unset(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return {
            key: v for key, v in settings.items() if v is not None or key not in cls.model_fields
        }

    @model_validator(mode="after")
    def _affordable(self) -> Self:
        if self.budget.dollars and not all(model.price for model in self.models):
            raise ValueError("budget.dollars needs each model's price: {prompt: _, completion: _}")
        if (self.screen.queries or 0) > self.budget.queries:
            raise ValueError("screen.queries is more than budget.queries, which includes it")
        return self


class ModelTask(TaskBase):
    goal: str = Field(min_length=1)
    model: ModelSettings
    concurrency: int = Field(default=16, ge=1, le=4096)


class OperatorPrompts(Settings):
    generation: File | None = None
    mutation: File | None = None
    recombination: File | None = None
