"""Evaluates programs on a Ray cluster. Each worker runs a local executor of its own."""

import asyncio
import logging
import os
import pickle
import signal
import socket
import tempfile
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlsplit

# Ray reads these as it is imported. Under `uv run` it would otherwise send evo's whole project.
os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import ray

from evosearch.errors import RunError, TaskError
from evosearch.execution import shipping
from evosearch.execution.evaluator_process import Case, Loaded, Outcome
from evosearch.execution.isolation import environment_for
from evosearch.execution.local_executor import LocalExecutor
from evosearch.execution.secrets import Secrets
from evosearch.execution.setup import Setup
from evosearch.task import RaySettings

log = logging.getLogger(__name__)

RETRIES = 8  # of an evaluation whose worker or node has died
FILES = "evo-task-files"  # the root of what is sent, in each worker's working folder
# A worker's, by its orders and its GPUs, since an evaluator keeps the devices that it began with.
_EXECUTORS: dict[tuple[bytes, str | None], tuple[LocalExecutor, Loaded]] = {}


class RayExecutor:
    def __init__(self, setup: Setup, settings: RaySettings, secrets: Secrets) -> None:
        self._setup = setup
        self._settings = settings
        self._secrets = secrets
        self._granted = {name: environment_for(setup)[name] for name in setup.env}
        self._remote: Any = None

    async def open(self, instances: bytes | None) -> Loaded:
        self._remote = self._connect()
        self._instances = [ray.put(instances)]  # in a list, so that a worker fetches them only once
        loaded: Loaded = await self._ask(None)
        self._instances = [ray.put(instances or loaded.instances)]
        return loaded

    async def evaluate(self, case: Case) -> Outcome:
        return cast(Outcome, await self._ask(case))

    async def _ask(self, case: Case | None) -> Any:
        try:
            return await self._remote.remote(self._orders, self._instances, case)
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, TaskError | RunError):
                raise type(error.cause)(f"on a Ray worker: {error.cause}") from None
            raise RunError(f"a Ray worker failed: {error.cause!r}") from None
        except ray.exceptions.RayError as error:
            raise RunError(f"Ray could not evaluate a program: {error!s:.600}") from None

    def close(self) -> None:
        if self._remote:
            ray.shutdown()  # which ends the workers, and so their evaluators

    def _connect(self) -> Any:
        settings, on_term = self._settings, signal.getsignal(signal.SIGTERM)
        if ray.is_initialized():
            raise TaskError("evo makes its own connection to Ray: call ray.shutdown() first")
        with tempfile.TemporaryDirectory() as folder:
            skeleton = shipping.pack(self._setup, self._secrets, Path(folder, FILES))
            # Not in Ray's runtime environment, which it logs.
            self._orders = pickle.dumps((self._setup, skeleton, self._granted))
            try:
                _knock(settings.address)
                ray.init(
                    settings.address,
                    runtime_env={"working_dir": folder},
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                )
            except (OSError, ValueError, RuntimeError) as error:
                raise RunError(f"cannot join Ray at {settings.address}: {error}") from None
        if signal.getsignal(signal.SIGTERM) is not on_term:
            signal.signal(signal.SIGTERM, on_term)
        needs = {"CPU": settings.cpus, "GPU": settings.gpus, "memory": settings.memory or 0}
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        needed = (needs | settings.resources).items()
        if not any(all(node.get(name, 0) >= n for name, n in needed) for node in nodes):
            log.warning("No Ray node has what one evaluation needs yet; waiting for one that does.")
        options: dict[str, Any] = {
            "num_cpus": settings.cpus,
            "num_gpus": settings.gpus,
            "memory": settings.memory and int(settings.memory),
            "resources": settings.resources,
        }
        return ray.remote(max_retries=RETRIES, max_calls=0, **options)(_evaluate)


def _knock(address: str) -> None:
    """Ray itself tries a closed port for minutes."""
    if address != "auto":
        parts = urlsplit(address if "//" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise TaskError(f"ray.address should be auto or HOST:PORT, not {address}")
        socket.create_connection((parts.hostname, parts.port), 10).close()


def _evaluate(orders: bytes, instances: list[Any], case: Case | None) -> Loaded | Outcome:
    """On a worker. With no case, it only loads the evaluator."""
    key, root = (orders, os.environ.get("CUDA_VISIBLE_DEVICES")), Path(FILES).resolve()
    if key not in _EXECUTORS:
        setup, skeleton, granted = pickle.loads(orders)
        os.environ |= granted
        setup = shipping.unpacked(setup, skeleton, root)
        executor = LocalExecutor(setup, Secrets(setup, set()), 1)
        _EXECUTORS[key] = executor, asyncio.run(executor.open(ray.get(instances[0])))
    executor, loaded = _EXECUTORS[key]
    if case is None:
        return loaded
    outcome = asyncio.run(executor.evaluate(case))
    outcome.files_read = {  # as the driver knows them
        "/" / file.relative_to(root) if file.is_relative_to(root) else file
        for file in outcome.files_read
    }
    return outcome
