"""The settings of a task that chooses the examples of a few-shot prompt."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    model_validator,
)

from evosearch.task.common import ModelTask, OperatorPrompts
from evosearch.task.fields import (
    LABEL_METRICS,
    MAX_ITEMS,
    METRICS,
    File,
    Items,
    Metric,
    Name,
    Names,
    Settings,
    local_if_present,
)
from evosearch.task.models import ModelSettings


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("give an encoding such as utf-8, windows-1252 or utf-16") from None
    return name


class DataSettings(Settings):
    path: Annotated[Name, AfterValidator(local_if_present)]
    input: Names = Field(default=["text"], min_length=1)
    label: str = "label"
    columns: Names = []
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    label_names: dict[str, Annotated[str, Field(min_length=1)]] = {}
    config: str | None = None
    split: str = "train"
    search: int = Field(default=128, ge=8, le=MAX_ITEMS)
    validation: Items = 200
    test: Items = 400

    @property
    def wanted(self) -> list[str]:
        return [*self.input, self.label]

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.config and Path(self.path).is_file():
            raise ValueError("config picks a part of a hub data set, and a file has none")
        if self.label.casefold() in map(str.casefold, self.input):
            raise ValueError(
                f"the label's column, {self.label}, would give itself away as an input"
            )
        named = {name.casefold() for name in self.columns}
        if named and (missing := [name for name in self.wanted if name.casefold() not in named]):
            raise ValueError(f"columns lacks {missing[0]}, which input or label names")
        return self


class ExemplarPrompts(OperatorPrompts):
    few_shot: File | None = None


class ExemplarTask(ModelTask):
    kind: Literal["exemplars"] = "exemplars"
    data: DataSettings
    shots: int = Field(default=8, ge=1, le=256)
    candidates: int = Field(default=64, ge=2, le=10_000)
    format: Literal["plain", "chat"] = "plain"
    metric: Metric = "accuracy"
    calibrate: bool = False
    arms: Literal["all", "llm", "model-free"] = "all"
    operator_model: ModelSettings | None = None
    prompts: ExemplarPrompts = ExemplarPrompts()

    @property
    def free_form(self) -> bool:
        return self.metric not in LABEL_METRICS

    @property
    def metric_file(self) -> Path | None:
        return None if self.metric in METRICS else Path(self.metric)

    @property
    def models(self) -> list[ModelSettings]:
        return [self.model, self.operator_model or self.model]

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.candidates <= self.shots:
            raise ValueError("candidates must be more than shots")
        if self.calibrate and self.free_form:
            raise ValueError("calibrate is for labels, with metric: accuracy or macro_f1")
        if self.operator_model and self.arms == "model-free":
            raise ValueError("arms: model-free leaves operator_model nothing to do")
        return self
