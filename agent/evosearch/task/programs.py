"""The settings of a task that improves a program."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    create_model,
    model_validator,
)

from evosearch.task.common import Direction, ModelTask
from evosearch.task.fields import (
    FUNCTION_FILE,
    Count,
    Evaluator,
    File,
    Files,
    Names,
    Paths,
    Settings,
    Size,
    as_list,
)
from evosearch.task.models import ModelSettings

MAX_FILES = 64  # in one program; also the most starting programs
Arm = Literal["generation", "mutation", "extension", "edit", "repair", "rethink", "recombination"]


class SandboxSettings(Settings):
    timeout: float = Field(default=10, gt=0, le=86_400)
    memory: Size = ByteSize(2 * 10**9)
    disk: Size = ByteSize(10**9)
    processes: Count = 64
    confine: bool = True
    read: Paths = []
    write: Paths = []
    env: Names = []
    network: bool = False
    gpu: bool = False


if TYPE_CHECKING:
    ProgramTemplates = Settings
else:
    ProgramTemplates = create_model(
        "ProgramTemplates", __base__=Settings, **dict.fromkeys(get_args(Arm), (File | None, None))
    )


class Bounds(Settings):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give a min, a max, or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


class TuneSettings(Settings):
    evaluations: Count = 2000


class RaySettings(Settings):
    """A cluster, and what one evaluation takes of it."""

    address: str = Field(default="auto", min_length=1)
    cpus: PositiveFloat = 1
    gpus: NonNegativeFloat = 0
    memory: Size | None = None
    resources: dict[str, PositiveFloat] = {}


def _address(given: object) -> object:
    return {"address": given} if isinstance(given, str) else given


class ProgramTask(ModelTask):
    kind: Literal["program"] = "program"
    program: Files = Field(default=[], max_length=MAX_FILES)
    starts: Paths = Field(default=[], max_length=MAX_FILES)
    evaluator: Evaluator = None
    draw: File | None = None
    command: str | None = Field(default=None, min_length=1)
    metric: str | None = None
    direction: Direction = "maximize"
    constraints: dict[str, Bounds] = {}
    tie_breaks: dict[str, Direction] = {}
    private: Paths = []
    opening: str | None = None
    other_models: list[ModelSettings] = Field(default=[], max_length=16)
    arms: Annotated[list[Arm], BeforeValidator(as_list, Arm | list[Arm])] = list(get_args(Arm))
    prompts: ProgramTemplates = ProgramTemplates()
    tune: TuneSettings | None = None
    drop_early: bool = True
    rescore: int = Field(default=4, ge=0, le=100)
    sandbox: SandboxSettings = SandboxSettings()
    ray: Annotated[RaySettings | None, BeforeValidator(_address, str | RaySettings | None)] = None

    @property
    def models(self) -> list[ModelSettings]:
        return [self.model, *self.other_models]

    @property
    def evaluates_on_gpu(self) -> bool:
        return self.sandbox.gpu

    @property
    def evaluator_file(self) -> Path | None:
        """A function has one once a run has saved it."""
        return self.evaluator if isinstance(self.evaluator, Path) else None

    @property
    def evaluates_by_function(self) -> bool:
        file = self.evaluator_file
        return callable(self.evaluator) or bool(file and FUNCTION_FILE.fullmatch(file.name))

    @property
    def code(self) -> list[Path]:
        return [
            *self.program,
            *filter(None, [self.evaluator_file]),
            *filter(Path.is_file, self.starts),
        ]

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not (self.evaluator or self.command):
            raise ValueError("evaluator is required, or a command")
        if self.ray and self.ray.gpus and not self.sandbox.gpu:
            raise ValueError("ray.gpus needs sandbox.gpu: true")
        if self.starts and not self.program:
            raise ValueError("starts lists further starting programs; name the first as program")
        if len({model.price is None for model in self.models}) > 1:
            raise ValueError("models are weighed by cost, so give a price for all, or for none")
        if not {"generation", "mutation"} <= set(self.arms):
            raise ValueError("arms must include generation and mutation, which the screen uses")
        return self
