"""The trusted side of an evaluation: a process that holds the instances and computes scores.

It runs in the task's folder with a clean environment. Candidates run in its sandbox.
"""

import json
import math
import os
import sys
import threading
from collections.abc import Callable, Mapping
from functools import cache, partial
from multiprocessing.connection import Connection
from numbers import Real
from pathlib import Path
from pickle import PicklingError
from statistics import fmean
from typing import Any, NamedTuple

from evosearch.programs import guest
from evosearch.programs.reads import Reads
from evosearch.sandbox.grants import PYTHON_FOLDERS
from evosearch.sandbox.rules import Rules
from evosearch.sandbox.warden import Died, Sandbox
from evosearch.search.candidate import Evaluation

TRAIN, TEST = "train", "test"
MAX_OUTPUT = 64 << 20  # bytes of JSON for one instance
MAX_SCORE = 1e150  # so that arithmetic on scores cannot overflow
_FORM_1 = ("instances", "run", "score")


class Brief(NamedTuple):
    evaluator: Path
    filename: str
    sign: int
    timeout: float
    rules: Rules


class Invalid(Exception):
    """The candidate has no score. The message says why."""


class Judge:
    def __init__(self, brief: Brief, sandbox: Sandbox) -> None:
        self._brief = brief
        self._sandbox = sandbox
        self._reads = Reads()
        known = set(sys.modules)
        self._evaluator = guest.load_module(brief.evaluator)
        self._whole = not all(hasattr(self._evaluator, name) for name in _FORM_1)
        if self._whole and not hasattr(self._evaluator, "evaluate"):
            raise Invalid("it must define evaluate(program_path), or instances, run and score")
        sandbox.warm(name for name in sys.modules.copy() if name not in known and _is_library(name))
        self._instances = cache(lambda split: list(self._evaluator.instances(split) or ()))
        if not self._whole and not self._instances(TRAIN):
            raise Invalid(f"instances({TRAIN!r}) is empty")

    def test_scale(self) -> float:
        """The size of the test split relative to the training split; 0 if there is none."""
        return 0 if self._whole else len(self._instances(TEST)) / len(self._instances(TRAIN))

    def evaluate(self, source: str, split: str, trace: bool) -> tuple[Evaluation, set[Path]]:
        """With `trace`, also the files that the evaluator has read, here or in the sandbox."""
        brief = self._brief
        instances = [] if self._whole else self._instances(split)
        read: list[str] = []

        def converse(channel: Connection) -> list[Any]:
            channel.send(
                guest.Assignment(brief.evaluator, brief.filename, source, self._whole, trace)
            )
            receive = partial(_receive, channel, read)
            if self._whole:
                return [receive()]
            return [_run(channel, receive, instance) for instance in instances]

        try:
            timeout = brief.timeout * (max(self.test_scale(), 1) if split == TEST else 1)
            outputs = self._sandbox.run(converse, timeout)
            scores = outputs if self._whole else map(self._score, instances, outputs)
            behaviour = tuple(brief.sign * _finite(score) for score in scores)
            evaluation = Evaluation(fmean(behaviour), behaviour)
        except (Died, Invalid, OverflowError) as reason:
            evaluation = Evaluation(error=str(reason))
        files = map(Path, read + self._reads.drain()) if trace else ()
        return evaluation, {file for file in files if not _is_installed(file)}

    def _score(self, instance: Any, output: Any) -> Any:
        try:
            return self._evaluator.score(instance, output)
        except Exception as error:
            raise Invalid(guest.describe(error, self._brief.evaluator)) from None


def _run(channel: Connection, receive: Callable[[], Any], instance: Any) -> Any:
    """Hand over an instance without its private part, and any stream one input at a time."""
    stream = None
    if isinstance(instance, Mapping):
        stream = instance.get("stream")
        instance = {k: v for k, v in instance.items() if k not in ("private", "stream")}
    try:
        channel.send((instance, None if stream is None else len(stream)))
    except (PicklingError, AttributeError, TypeError) as error:
        raise Invalid(f"an instance must be picklable, and a stream a list: {error}") from None
    if stream is None:
        return receive()
    outputs = []
    for item in stream:
        channel.send(item)
        outputs.append(receive())
    return outputs


def _receive(channel: Connection, read: list[str]) -> Any:
    try:
        message = json.loads(channel.recv_bytes(MAX_OUTPUT))
        if "error" in message:
            raise Invalid(str(message["error"])[:1000].encode(errors="replace").decode())
        read += message.get("read", ())
        return message["output"]
    except ConnectionError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Invalid(f"its output is not plain data of at most {MAX_OUTPUT >> 20} MB") from None


def _finite(score: Any) -> float:
    if isinstance(score, bool) or not isinstance(score, Real) or not math.isfinite(score):
        raise Invalid(f"the score is {score!r:.100}, not a finite number")
    return max(-MAX_SCORE, min(float(score), MAX_SCORE))


def _is_library(module: str) -> bool:
    """Installed code is safe to import in the warden; the task's own may hold answers."""
    file = getattr(sys.modules[module], "__file__", None)
    return file is not None and _is_installed(Path(file))


def _is_installed(file: Path) -> bool:
    """Judged by the nearest folder, as a task can hold an environment or lie inside one."""
    nearest = next((p for p in file.parents if p in PYTHON_FOLDERS or p == Path.cwd()), None)
    return nearest in PYTHON_FOLDERS


def _exit_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os._exit(0)


def main() -> None:
    parent, lifeline = Connection(int(sys.argv[1])), int(sys.argv[2])
    brief: Brief = parent.recv()
    sys.path[:0] = [str(brief.evaluator.parent), str(Path.cwd())]
    sandbox = Sandbox(brief.rules, guest.serve)
    threading.Thread(target=_exit_with_parent, args=[lifeline], daemon=True).start()
    try:
        judge = Judge(brief, sandbox)
        parent.send(judge.test_scale())
    except BaseException as error:
        parent.send(
            str(error) if isinstance(error, Invalid) else guest.describe(error, brief.evaluator)
        )
        return
    while True:
        parent.send(judge.evaluate(*parent.recv()))
