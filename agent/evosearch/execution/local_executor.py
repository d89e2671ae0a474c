"""Evaluates programs on this machine, with one evaluator process for each usable core."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import nullcontext, suppress
from functools import cache
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Protocol

from evosearch.errors import RunError, TaskError
from evosearch.evolution.candidate import Evaluation
from evosearch.execution.evaluator_process import TRUSTED_SECONDS, Case, Loaded, Outcome
from evosearch.execution.isolation import environment_for, grants_for, require_confinable
from evosearch.execution.sandbox.grants import Grants
from evosearch.execution.sandbox.rules import Access
from evosearch.execution.secrets import Secrets
from evosearch.execution.setup import Setup

FULL_DISK = 1 << 20  # free bytes


@cache
def usable_cores() -> int:
    """Within this process's affinity and its container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


class Executor(Protocol):
    async def open(self, instances: bytes | None) -> Loaded:
        """Load the evaluator. Evaluations meet these `instances`, or else those that it makes."""

    async def evaluate(self, case: Case) -> Outcome: ...

    def close(self) -> None: ...


class _Process:
    def __init__(self, home: Path, environment: dict[str, str]) -> None:
        self.access: Access | None = None  # the last that it was sent
        self._connection, theirs = Pipe()
        lifeline, self._lifeline = os.pipe()
        fds = theirs.fileno(), lifeline
        main = "from evosearch.execution.evaluator_process import main; main()"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", main, *map(str, fds)],
            cwd=home,
            env=environment,
            pass_fds=fds,
            start_new_session=True,  # Ctrl-C is ours to handle
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        theirs.close()
        os.close(lifeline)

    async def ask(self, *messages: object) -> Any:
        for message in messages:
            self._connection.send(message)
        loop, answered = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(fd := self._connection.fileno(), answered.set)
        try:
            await answered.wait()
        finally:
            loop.remove_reader(fd)
        return self._connection.recv()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()
        os.close(self._lifeline)


class LocalExecutor:
    def __init__(self, setup: Setup, secrets: Secrets, size: int) -> None:
        require_confinable(setup.rules)
        self._setup = setup
        self._secrets = secrets
        self._environment = environment_for(setup)
        self._grants: dict[bool, Grants] = {}
        self._cores = asyncio.Semaphore(size)
        self._queue = asyncio.Lock()  # only its holder and urgent cases wait for a core
        self._idle: list[_Process] = []

    async def open(self, instances: bytes | None) -> Loaded:
        self._instances = instances
        process, loaded = await self._start_process()
        self._idle.append(process)
        self._by_instance, self._single_use = loaded.harness.by_instance, loaded.single_use
        if loaded.instances:  # a second process shows whether the evaluator always makes those
            self._instances = loaded.instances
            process, again = await self._start_process()
            self._idle.append(process)
            return loaded._replace(repeatable=again.repeatable)
        return loaded

    async def evaluate(self, case: Case) -> Outcome:
        async with nullcontext() if case.urgent else self._queue:
            await self._cores.acquire()
        try:
            outcome = await self._ask(
                self._idle.pop() if self._idle else (await self._start_process())[0], case
            )
        finally:
            self._cores.release()
        if (
            outcome.evaluation.error
            and shutil.disk_usage(scratch := tempfile.gettempdir()).free < FULL_DISK
        ):
            raise RunError(f"the disk that holds {scratch} is full")  # not the candidate's fault
        return outcome

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    async def _ask(self, process: _Process, case: Case) -> Outcome:
        reusable = False
        try:
            access = self._access(case.in_place) if self._setup.rules.confined else None
            news, process.access = None if access is process.access else access, access
            outcome: Outcome = await process.ask((case, news))
            reusable = not self._single_use
        except EOFError, ConnectionError:
            limit = f"{TRUSTED_SECONDS} s more than sandbox.timeout"
            outcome = Outcome(Evaluation(error=f"the evaluator crashed, or one score took {limit}"))
        finally:
            (self._idle.append if reusable else _Process.close)(process)
        return outcome

    def _access(self, in_place: bool) -> Access:
        """The original program is hidden wherever running it by mistake could go unnoticed."""
        if in_place not in self._grants:
            setup, evaluator = self._setup, self._setup.evaluator
            hidden = (
                list(setup.program) if in_place or (self._by_instance and not setup.command) else []
            )
            if evaluator and self._by_instance and evaluator.name not in (setup.command or ""):
                hidden.append(evaluator)
            self._grants[in_place] = grants_for(setup, self._secrets, hidden)
        return self._grants[in_place].current()

    async def _start_process(self) -> tuple[_Process, Loaded]:
        process = _Process(self._setup.home, self._environment)
        answer: Loaded | str = "its process died while loading it"
        first = self._setup.rules, self._setup.evaluator
        limit = self._setup.timeout + TRUSTED_SECONDS
        try:
            with suppress(EOFError, ConnectionError):
                answer = await asyncio.wait_for(
                    process.ask(first, (self._setup, self._instances)), limit
                )
        except TimeoutError:
            answer = f"it took over {limit:g} s to load; that grows with sandbox.timeout"
        finally:
            if isinstance(answer, str):
                process.close()
        if isinstance(answer, str):
            raise TaskError(f"{self._setup.evaluator}: {self._secrets.redacted(answer)}")
        return process, answer
