"""A panel of judge processes, one for each evaluation that runs at a time."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Protocol, cast

from evosearch.errors import RunError, TaskError
from evosearch.programs.isolation import environment_for, rules_for
from evosearch.programs.judge import Brief, Case
from evosearch.search.candidate import Evaluation
from evosearch.task import ProgramTask

TRUSTED_SECONDS = 60  # for loading the evaluator or for its `score`, beyond a candidate's limit
FULL_DISK = 1 << 20  # free bytes


class Judges(Protocol):
    test_scale: float  # see Judge.test_scale; known after the first evaluation
    files_read: set[Path]  # by the cases that were traced

    async def evaluate(self, case: Case) -> Evaluation: ...

    def close(self) -> None: ...


class _JudgeProcess:
    def __init__(self, home: Path, environment: dict[str, str]) -> None:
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

    async def ask(self, message: object) -> Any:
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
    def __init__(self, task: ProgramTask, home: Path, run_marker: str, size: int) -> None:
        self.test_scale = 0.0
        self.files_read: set[Path] = set()
        self._brief = Brief(
            task.evaluator_file,
            task.draw,
            task.command,
            task.metric,
            bool(task.private),
            task.sign,
            task.sandbox.timeout,
            rules_for(task, home, run_marker),
        )
        self._home = home
        self._environment = environment_for(task)
        self._seats = asyncio.Semaphore(size)
        self._idle: list[_JudgeProcess] = []

    async def evaluate(self, case: Case) -> Evaluation:
        async with self._seats:
            judge = self._idle.pop() if self._idle else await self._appoint()
            limit = self._brief.timeout * max(self.test_scale, 1) + TRUSTED_SECONDS
            try:
                async with asyncio.timeout(limit):
                    evaluation, files = await judge.ask(case)
                self._idle.append(judge)
                self.files_read |= files
            except BaseException as error:
                judge.close()
                if not isinstance(error, TimeoutError | EOFError | ConnectionError):
                    raise
                evaluation = Evaluation(error="the evaluator crashed or hung while scoring it")
        if (
            evaluation.error
            and shutil.disk_usage(scratch := tempfile.gettempdir()).free < FULL_DISK
        ):
            raise RunError(f"the disk that holds {scratch} is full")  # not the candidate's fault
        return cast(Evaluation, evaluation)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    async def _appoint(self) -> _JudgeProcess:
        judge = _JudgeProcess(self._home, self._environment)
        answer: float | str = "its process died while loading it"
        limit = self._brief.timeout + TRUSTED_SECONDS
        try:
            with suppress(EOFError, ConnectionError):
                answer = await asyncio.wait_for(judge.ask(self._brief), limit)
        except TimeoutError:
            answer = f"it took over {limit:g} s to load; that grows with sandbox.timeout"
        finally:
            if isinstance(answer, str):
                judge.close()
        if isinstance(answer, str):
            raise TaskError(f"{self._brief.evaluator}: {answer}")
        self.test_scale = answer
        return judge
