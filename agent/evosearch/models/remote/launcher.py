"""Starts `vllm serve` on loopback for a run, and stops it when the run ends."""

import asyncio
import json
import logging
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from evosearch.errors import RunError, TaskError, missing_extra
from evosearch.models.base import Failed, Unavailable
from evosearch.models.remote import watchdog
from evosearch.models.remote.endpoint import HEALTH, Endpoint
from evosearch.models.remote.server import Server
from evosearch.task import ModelSettings, VllmSettings

log = logging.getLogger(__name__)

HOST = "127.0.0.1"
QUIET_SECONDS = 5  # between lines of progress
LONGEST_SILENCE = 600  # seconds without a new line, before a start counts as hung
TAIL = 64 << 10  # bytes of the log that are searched
_PREAMBLE = re.compile(r"\x1b\[[\d;]*m|^\(\w.*? pid=\d+\) |\b[A-Z]{4,} [\d\-: ]+\[\S+\] ")
_DEVICE, _DTYPE = re.compile(r"device_config=([\w:]+)"), re.compile(r"\bdtype=torch\.(\w+)")
_SERVED = re.compile(r'"POST .*" 200')
_EXCEPTION = re.compile(r"^[\w.]*(Error|Exception)\b|: error: ")
# What vLLM's outer processes say when an inner one has failed.
_ECHOES = ("EngineDeadError", "See root cause above", "See stack trace", "CancelledError")


class Vllm:
    def __init__(self, settings: ModelSettings, installed: Path | None, gpu_share: float) -> None:
        """`installed` is the command to use if the settings name none."""
        vllm = settings.vllm or VllmSettings()
        if not (command := vllm.command or installed):
            raise missing_extra("vllm", "starting vLLM without model.vllm.command")
        if not os.access(command, os.X_OK):
            raise TaskError(f"model.vllm.command: {command} is not a program")
        with socket.create_server((HOST, 0)) as probe:
            port = probe.getsockname()[1]
        options: dict[str, Any] = {
            "dtype": settings.dtype,
            "generation-config": "vllm",
            "gpu-memory-utilization": gpu_share,  # by default it takes all that is free
        }
        options |= vllm.options | {"host": HOST, "port": port}
        self._command = [str(command), "serve", settings.name, *_flags(options)]
        self._key = secrets.token_urlsafe(24)
        self._timeout = settings.timeout or 0
        self._name = settings.name
        self._process: subprocess.Popen[bytes] | None = None
        self._log: Path | None = None  # kept only if the server fails
        self._hung = False
        self.endpoint = Endpoint(f"http://{HOST}:{port}/v1", settings, self._key)

    async def start(self) -> None:
        if self._process:
            return
        with tempfile.NamedTemporaryFile(prefix="evo-vllm-", suffix=".log", delete=False) as file:
            self._log = Path(file.name)
            log.info("Starting vLLM, with its log in %s", file.name)
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", watchdog.__file__, *self._command],
                env=self._environment(),
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        shown, shown_at = "", time.monotonic()
        while not await self._healthy():
            if failure := self.failure("did not start"):
                raise RunError(failure)
            if (quiet := time.monotonic() - shown_at) > QUIET_SECONDS:
                if (latest := "".join(self._lines()[-1:])) != shown:
                    log.info("vLLM: %.160s", latest)
                    shown, shown_at = latest, time.monotonic()
                elif quiet > max(self._timeout, LONGEST_SILENCE):
                    self._hung = True
                    raise RunError(
                        f"vLLM has been silent for {quiet:.0f} s while starting; a larger "
                        f"model.timeout waits longer (its log is {self._log})"
                    )
            await asyncio.sleep(0.25)
        logged = self._log.read_text("utf-8", errors="replace")
        device, dtype = (next(iter(sign.findall(logged)), "unknown") for sign in (_DEVICE, _DTYPE))
        log.info("%s runs on vLLM: device %s, precision %s.", self._name, device, dtype)

    async def stop(self) -> None:
        if self._process and self._log and self._process.stdin and not self._process.stdin.closed:
            if self._process.poll() is None and not self._hung:
                self._log.unlink(missing_ok=True)
            await asyncio.to_thread(self._process.communicate)  # which closes its input

    def failure(self, what: str) -> str | None:
        """If it has ended: why, from what it logged after the last request that it served."""
        if not self._process or self._process.poll() is None:
            return None
        lines = self._lines()
        served = max((n for n, line in enumerate(lines) if _SERVED.search(line)), default=-1)
        causes = [
            n
            for n, line in enumerate(lines)
            if n > served and _EXCEPTION.search(line) and not any(echo in line for echo in _ECHOES)
        ]
        ending = [line for line in lines if line.startswith(watchdog.ENDED)]
        cause = lines[causes[-1] :][:2] if causes else ending or lines[-2:]
        return f"vLLM {what}: {' '.join(cause):.600} (its log is {self._log})"

    async def _healthy(self) -> bool:
        """Its port opens long before the model has loaded."""
        with suppress(RunError):
            await self.endpoint.request(HEALTH)
            return True
        return False

    def _environment(self) -> dict[str, str]:
        loopback = {"VLLM_HOST_IP": HOST, "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
        ours = {
            "PATH": os.pathsep.join([str(Path(self._command[0]).parent), *os.get_exec_path()]),
            "VLLM_API_KEY": self._key,
            "VLLM_NO_USAGE_STATS": "1",
            "PYTHONUNBUFFERED": "1",
        }
        return loopback | dict(os.environ) | ours

    def _lines(self) -> list[str]:
        with suppress(OSError), Path(self._log or "").open("rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - TAIL, 0))
            text = self.endpoint.redact(file.read().decode(errors="replace"))
            return [bare for line in text.splitlines() if (bare := _PREAMBLE.sub("", line).strip())]
        return []


class Launched(Server):
    def __init__(self, settings: ModelSettings, concurrency: int, vllm: Vllm) -> None:
        super().__init__(settings, concurrency, [vllm.endpoint])
        self._ours = vllm

    async def open(self) -> None:
        await self._ours.start()
        await super().open()

    async def close(self) -> None:
        await super().close()
        await self._ours.stop()

    async def _post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        try:
            return await super()._post(path, body)
        except Unavailable as error:
            if failure := self._ours.failure("died"):
                raise Failed(failure, error.billed) from None
            raise


def _flags(options: dict[str, Any]) -> list[str]:
    flags = []
    for name, value in options.items():
        if isinstance(value, bool):
            flags.append(f"--{name}" if value else f"--no-{name}")
        elif isinstance(value, list):
            flags += [f"--{name}", *map(_word, value)]
        elif value is not None:
            flags.append(f"--{name}={_word(value)}")
    return flags


def _word(value: object) -> str:
    return json.dumps(value) if isinstance(value, dict) else str(value)
