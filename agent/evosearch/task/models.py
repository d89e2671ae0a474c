"""The settings of a model: where it runs, how it is asked, and what it costs."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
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

CACHE_WRITE_FACTOR = 1.25  # OpenAI's, on the price of a prompt
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)|^([A-Za-z_]\w*)$")


def variables_in(template: str) -> list[str]:
    """The environment variables that a header or a query parameter is made from."""
    return ["".join(names) for names in _VARIABLE.findall(template)]


def is_credential(value: str) -> bool:
    """A value of a few letters is a placeholder, and hiding it would mangle programs."""
    return len(value) >= 8


def _names_a_variable(template: str) -> str:
    if not variables_in(template):
        raise ValueError("runs record the task, so name an environment variable, as in ${MY_KEY}")
    return template


def filled(template: str, lookup: Callable[[str], str]) -> str:
    return _VARIABLE.sub(lambda match: lookup("".join(match.groups(""))), template)


FromEnvironment = Annotated[str, AfterValidator(_names_a_variable)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]


class Price(Settings):
    """Dollars for a million tokens."""

    prompt: NonNegativeFloat
    completion: NonNegativeFloat
    cached: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None

    @property
    def cache_prices(self) -> tuple[float, float]:
        """For reading and for writing. One that is not given is taken to be on the high side."""
        return (
            self.prompt if self.cached is None else self.cached,
            CACHE_WRITE_FACTOR * self.prompt if self.cache_write is None else self.cache_write,
        )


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
    headers: dict[HeaderName, FromEnvironment] = {}
    query: dict[str, FromEnvironment] = {}
    temperature: NonNegativeFloat = 0.8
    max_tokens: Count | None = None
    begin_reply: bool = True
    price: Price | None = None
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    extra_body: dict[str, Any] = {}
    timeout: PositiveFloat | None = None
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
        templates = [*self.headers.values(), *self.query.values()]
        named = [name for template in templates for name in variables_in(template)]
        return [self.api_key_env or "OPENAI_API_KEY", *named] if self.served else []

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
        for name in ("api_key_env", "headers", "query", *["extra_body"] * (not self.launched)):
            if getattr(self, name) and not self.served:
                raise ValueError(f"{name} needs a base_url, or backend: openai")
        return self
