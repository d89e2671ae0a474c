"""Picks a model's back end. Each one's libraries are imported only when it is picked."""

import os
import shutil
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from evosearch.models.base import Model
from evosearch.task import ModelSettings

if TYPE_CHECKING:
    from evosearch.models.launcher import Vllm

# Of a GPU's memory, for all of a run's servers together. It is less if evaluations need the GPU.
GPU_SHARE, GPU_SHARE_BESIDE_EVALUATIONS = 0.9, 0.6


class Backends:
    def __init__(
        self, models: Sequence[ModelSettings], concurrency: int, gpu_shared: bool = False
    ) -> None:
        """Of a run's `models`, those that differ only in how they are asked share a vLLM."""
        self._concurrency = concurrency
        self._vllms: dict[str, Vllm] = {}
        servers = len({_weights(model) for model in models if runs_on_vllm(model)})
        share = GPU_SHARE_BESIDE_EVALUATIONS if gpu_shared else GPU_SHARE
        self._gpu_share = round(share / max(servers, 1), 3)

    def load(self, settings: ModelSettings) -> Model:
        if settings.served:
            from evosearch.models.endpoint import OPENAI_URL, Endpoint
            from evosearch.models.server import Server

            endpoints = [Endpoint(url, settings) for url in settings.urls or [OPENAI_URL]]
            return Server(settings, self._concurrency, endpoints)
        if runs_on_vllm(settings):
            from evosearch.models.launcher import Launched, Vllm

            if (weights := _weights(settings)) not in self._vllms:
                self._vllms[weights] = Vllm(settings, _installed(), self._gpu_share)
            return Launched(settings, self._concurrency, self._vllms[weights])
        from evosearch.models.embedded import Embedded

        return Embedded(settings)


def load(settings: ModelSettings, concurrency: int) -> Model:
    """A model on its own."""
    return Backends([settings], concurrency).load(settings)


def runs_on_vllm(settings: ModelSettings) -> bool:
    if settings.backend != "auto" or settings.served or settings.vllm:
        return settings.launched
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and any(Path("/dev").glob("nvidia[0-9]*")) and _installed() is not None


def _installed() -> Path | None:
    """vLLM's command, in evo's own environment."""
    command = shutil.which("vllm", path=sysconfig.get_path("scripts"))
    return Path(command) if command else None


def _weights(settings: ModelSettings) -> str:
    return settings.model_dump_json(include={"name", "dtype", "vllm"})
