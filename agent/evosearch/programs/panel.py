"""A panel of judge processes, one for each evaluation that runs at a time."""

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
from evosearch.programs.guest import Harness
from evosearch.programs.isolation import environment_for, grants_for, rules_for
from evosearch.programs.judge import TRUSTED_SECONDS, Brief, Case, Loaded, Outcome, forks
from evosearch.programs.secrets import Secrets
from evosearch.programs.slicing import imported_from
from evosearch.programs.source import folder_of, read_program
from evosearch.sandbox.grants import Grants
from evosearch.sandbox.rules import Access
from evosearch.search.candidate import Evaluation
from evosearch.task import ProgramTask

FULL_DISK = 1 << 20  # free bytes


@cache
def usable_cores() -> int:
    """Within this process's affinity and its container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


class Judges(Protocol):
    async def open(self, instances: bytes | None) -> Loaded:
        """Load the evaluator. Evaluations meet these `instances`, or else those that it makes."""

    async def evaluate(self, case: Case) -> Outcome: ...

    def close(self) -> None: ...


class _JudgeProcess:
    def __init__(self, home: Path, environment: dict[str, str]) -> None:
        self.access: Access | None = None  # the last that it was sent
        self._connection, theirs = Pipe()
        lifeline, self._lifeline = os.pipe()
        fds = theirs.fileno(), lifeline
        main = "from evosearch.programs.judge import main; main()"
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


class Panel:
    def __init__(self, task: ProgramTask, home: Path, secrets: Secrets, size: int) -> None:
        evaluator, box = task.evaluator_file, task.sandbox
        granted = [*filter(None, [evaluator]), *box.read, *box.write]
        harness = Harness(
            evaluator, task.command, task.metric, folder_of(task.program) or home, granted
        )
        shared = (
            imported_from(evaluator.stem, map(read_program, task.program)) if evaluator else set()
        )
        self._brief = Brief(
            harness, task.draw, bool(task.private), task.sign, box.timeout, rules_for(task), shared
        )
        self._task = task
        self._home = home
        self._secrets = secrets
        self._environment = environment_for(task)
        self._grants: dict[bool, Grants] = {}
        self._seats = asyncio.Semaphore(size)
        self._queue = asyncio.Lock()  # only its holder and urgent cases wait for a seat
        self._idle: list[_JudgeProcess] = []

    async def open(self, instances: bytes | None) -> Loaded:
        self._brief = self._brief._replace(instances=instances)
        judge, loaded = await self._appoint()
        self._idle.append(judge)
        self._by_instance = loaded.harness.by_instance
        if loaded.instances:  # a second process shows whether the evaluator always makes those
            self._brief = self._brief._replace(instances=loaded.instances)
            judge, again = await self._appoint()
            self._idle.append(judge)
            return loaded._replace(repeatable=again.repeatable)
        return loaded

    async def evaluate(self, case: Case) -> Outcome:
        async with nullcontext() if case.urgent else self._queue:
            await self._seats.acquire()
        try:
            outcome = await self._ask(
                self._idle.pop() if self._idle else (await self._appoint())[0], case
            )
        finally:
            self._seats.release()
        if (
            outcome.evaluation.error
            and shutil.disk_usage(scratch := tempfile.gettempdir()).free < FULL_DISK
        ):
            raise RunError(f"the disk that holds {scratch} is full")  # not the candidate's fault
        return outcome

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    async def _ask(self, judge: _JudgeProcess, case: Case) -> Outcome:
        reusable = False
        try:
            access = self._access(case.in_place) if self._brief.rules.confined else None
            news, judge.access = None if access is judge.access else access, access
            outcome: Outcome = await judge.ask((case, news))
            reusable = forks(self._brief.rules) or not self._by_instance
        except EOFError, ConnectionError:
            limit = f"{TRUSTED_SECONDS} s more than sandbox.timeout"
            outcome = Outcome(Evaluation(error=f"the evaluator crashed, or one score took {limit}"))
        finally:
            (self._idle.append if reusable else _JudgeProcess.close)(judge)
        return outcome

    def _access(self, in_place: bool) -> Access:
        """The original program is hidden wherever running it by mistake could go unnoticed."""
        if in_place not in self._grants:
            task, evaluator = self._task, self._task.evaluator_file
            hidden = list(task.program) if in_place or self._by_instance else []
            if evaluator and self._by_instance and evaluator.name not in (task.command or ""):
                hidden.append(evaluator)
            self._grants[in_place] = grants_for(task, self._home, self._secrets, hidden)
        return self._grants[in_place].current()

    async def _appoint(self) -> tuple[_JudgeProcess, Loaded]:
        judge = _JudgeProcess(self._home, self._environment)
        answer: Loaded | str = "its process died while loading it"
        first = self._brief.rules, self._brief.harness.evaluator
        limit = self._brief.timeout + TRUSTED_SECONDS
        try:
            with suppress(EOFError, ConnectionError):
                answer = await asyncio.wait_for(judge.ask(first, self._brief), limit)
        except TimeoutError:
            answer = f"it took over {limit:g} s to load; that grows with sandbox.timeout"
        finally:
            if isinstance(answer, str):
                judge.close()
        if isinstance(answer, str):
            raise TaskError(f"{self._brief.harness.evaluator}: {self._secrets.redacted(answer)}")
        return judge, answer
