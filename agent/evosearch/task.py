"""What a task file can say."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    ValidationInfo,
    field_validator,
    model_validator,
)

from evosearch.fields import (
    LABEL_METRICS,
    MAX_ITEMS,
    METRICS,
    Count,
    Evaluator,
    File,
    Files,
    Items,
    Metric,
    Name,
    Names,
    Paths,
    Size,
    Urls,
    as_list,
    local_if_present,
)

MAX_FILES = 64  # in one program; also the most starting programs
Direction = Literal["maximize", "minimize"]
Arm = Literal["generation", "mutation", "extension", "edit", "repair", "rethink", "recombination"]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class Price(Settings):
    """Dollars for a million tokens."""

    prompt: NonNegativeFloat
    completion: NonNegativeFloat


class VllmSettings(Settings):
    command: File | None = None
    options: dict[str, Any] = {}

    @field_validator("options")
    @classmethod
    def _not_ours(cls, given: dict[str, Any]) -> dict[str, Any]:
        options = {name.lstrip("-").replace("_", "-"): value for name, value in given.items()}
        if clash := options.keys() & {"host", "port", "uds", "api-key", "served-model-name"}:
            raise ValueError(f"evo sets {clash.pop()}; for a server of your own, give base_url")
        if "hf-token" in options:
            raise ValueError("runs record the options, so pass the token in HF_TOKEN")
        return options


class ModelSettings(Settings):
    base_url: Urls = None
    backend: Literal["auto", "openai", "vllm", "transformers"] = "auto"
    vllm: VllmSettings | None = None
    name: Name
    api_key_env: str | None = Field(default=None, pattern=r"^[A-Za-z_]\w*$")
    temperature: NonNegativeFloat = 0.8
    max_tokens: Count | None = None
    begin_reply: bool = True
    price: Price | None = None
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    extra_body: dict[str, Any] = {}
    timeout: PositiveFloat = 600
    patience: NonNegativeFloat = 60

    @property
    def served(self) -> bool:
        return self.backend == "openai" or self.base_url is not None

    @property
    def launched(self) -> bool:
        """Whether the task asks for vLLM outright; `auto` also depends on the machine."""
        return self.backend == "vllm" or self.vllm is not None

    @property
    def urls(self) -> list[str]:
        return [self.base_url] if isinstance(self.base_url, str) else self.base_url or []

    @field_validator("name")
    @classmethod
    def _local_model(cls, name: str, info: ValidationInfo) -> str:
        served = info.data.get("base_url") or info.data.get("backend") == "openai"
        return name if served else local_if_present(name, info)

    @field_validator("extra_body")
    @classmethod
    def _not_ours(cls, body: dict[str, Any]) -> dict[str, Any]:
        ours = ("model", "messages", "n", "stream", "max_tokens", "max_completion_tokens")
        if clash := [name for name in ours if name in body]:
            raise ValueError(f"evo sets {clash[0]} itself; a reply's length is model.max_tokens")
        return body

    @model_validator(mode="after")
    def _suit_the_backend(self) -> Self:
        if self.backend == "transformers" and (self.base_url or self.vllm):
            raise ValueError("backend: transformers takes no base_url or vllm")
        if self.launched and self.served:
            raise ValueError("evo either starts vLLM or uses a server: leave out one of them")
        if self.served and self.dtype != "auto":
            raise ValueError("dtype is for the embedded model; a server chooses its own")
        if not self.served and (self.api_key_env or (self.extra_body and not self.launched)):
            raise ValueError("api_key_env and extra_body need a base_url, or backend: openai")
        return self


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


class DataSettings(Settings):
    path: Annotated[Name, AfterValidator(local_if_present)]
    input: Names = Field(default=["text"], min_length=1)
    label: str = "label"
    columns: Names = []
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
    def repairs(self) -> bool:
        """Whether evolution can take a failed candidate as a parent."""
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


class ProgramTemplates(OperatorPrompts):
    extension: File | None = None
    edit: File | None = None
    repair: File | None = None
    rethink: File | None = None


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
    def repairs(self) -> bool:
        split = self.allocator.split
        return "repair" in self.arms and (split is None or split.mutation > 0)

    @property
    def evaluator_file(self) -> Path | None:
        """A function has one once a run has saved it."""
        return self.evaluator if isinstance(self.evaluator, Path) else None

    @property
    def code(self) -> list[Path]:
        return [*self.program, *filter(None, [self.evaluator_file])]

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


def sign_of(direction: Direction) -> int:
    return 1 if direction == "maximize" else -1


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


Task = ProgramTask | ExemplarTask | PluginTask
