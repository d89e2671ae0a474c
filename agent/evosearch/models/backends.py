"""Picks a model's back end. Only the embedded one imports torch, and only when it is picked."""

from collections.abc import Sequence

from evosearch.models.base import Model
from evosearch.models.http import OPENAI_URL, Endpoint, key_for
from evosearch.models.launcher import Launched, runs_on_vllm
from evosearch.models.server import Server
from evosearch.task import ModelSettings


def load(settings: ModelSettings, concurrency: int, peers: Sequence[ModelSettings] = ()) -> Model:
    """`peers` are all of the run's models."""
    if settings.served:
        endpoints = [
            Endpoint(url, key_for(url, settings.api_key_env), settings.timeout)
            for url in settings.urls or [OPENAI_URL]
        ]
        return Server(settings, concurrency, endpoints)
    if runs_on_vllm(settings):
        servers = {model.model_dump_json() for model in [settings, *peers] if runs_on_vllm(model)}
        return Launched(settings, concurrency, len(servers))
    from evosearch.models.embedded import Embedded

    return Embedded(settings)
