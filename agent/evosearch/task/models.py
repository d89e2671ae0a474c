"""The settings of a model: where it runs, how it is asked, and what it costs."""

from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    ValidationInfo,
    field_validator,
    model_validator,
)

from evosearch.task.fields import (
    Count,
    File,
    Name,
    Settings,
    Urls,
    local_if_present,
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
    def secret_variables(self) -> list[str]:
        """The environment variables whose values are credentials for this model."""
        return [self.api_key_env or "OPENAI_API_KEY"] if self.served else []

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
