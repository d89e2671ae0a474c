"""Picks a model's back end. Each one's libraries are imported only when it is picked."""

import os
import shutil
import sysconfig
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from evosearch.errors import missing_extra
from evosearch.models.base import Model
from evosearch.task import ModelSettings

if TYPE_CHECKING:
    from evosearch.models.remote.launcher import Vllm

# Of a GPU's memory, for all of a run's servers together. It is less if evaluations need the GPU.
GPU_SHARE, GPU_SHARE_BESIDE_EVALUATIONS = 0.9, 0.6


def load_all(
    models: Sequence[ModelSettings], concurrency: int, gpu_shared: bool = False
) -> list[Model]:
    """Equal settings get one model. Those that differ only in how they ask it share a vLLM."""
    vllms: dict[str, Vllm] = {}
    servers = len({_weights(model) for model in models if runs_on_vllm(model)})
    share = GPU_SHARE_BESIDE_EVALUATIONS if gpu_shared else GPU_SHARE

    def load(settings: ModelSettings) -> Model:
        if settings.served:
            from evosearch.models.remote.server import Server

            return Server(settings, concurrency)
        if runs_on_vllm(settings):
            from evosearch.models.remote.launcher import Launched, Vllm

            if (weights := _weights(settings)) not in vllms:
                vllms[weights] = Vllm(settings, _installed(), round(share / servers, 3))
            return Launched(settings, concurrency, vllms[weights])
        if not (find_spec("torch") and find_spec("transformers")):
            raise missing_extra("local", "a model without a base_url")
        from evosearch.models.local.embedded import Embedded

        return Embedded(settings)

    loaded = {n: load(settings) for n, settings in enumerate(models) if models.index(settings) == n}
    return [loaded[models.index(settings)] for settings in models]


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
