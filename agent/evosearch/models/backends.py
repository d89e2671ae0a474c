"""Picks a model's back end. Only the embedded one imports torch, and only when it is picked."""

from collections.abc import Sequence

from evosearch.models.base import Model
from evosearch.models.http import OPENAI_URL, Endpoint, key_for
from evosearch.models.launcher import Launched, Vllm, runs_on_vllm
from evosearch.models.server import Server
from evosearch.task import ModelSettings


class Backends:
    def __init__(
        self, models: Sequence[ModelSettings], concurrency: int, gpu_shared: bool = False
    ) -> None:
        """Of a run's `models`, those that differ only in how they are asked share a vLLM."""
        self._concurrency = concurrency
        launched = {_weights(model): model for model in models if runs_on_vllm(model)}
        self._vllms = {key: Vllm(model, len(launched)) for key, model in launched.items()}

    def load(self, settings: ModelSettings) -> Model:
        if settings.served:
            endpoints = [
                Endpoint(url, key_for(url, settings.api_key_env), settings.timeout)
                for url in settings.urls or [OPENAI_URL]
            ]
            return Server(settings, self._concurrency, endpoints)
        if runs_on_vllm(settings):
            return Launched(settings, self._concurrency, self._vllms[_weights(settings)])
        from evosearch.models.embedded import Embedded

        return Embedded(settings)


def load(settings: ModelSettings, concurrency: int) -> Model:
    """A model on its own."""
    return Backends([settings], concurrency).load(settings)


def _weights(settings: ModelSettings) -> str:
    return settings.model_dump_json(include={"name", "dtype", "vllm"})
