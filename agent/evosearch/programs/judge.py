"""The trusted side of an evaluation: a process that holds the instances and computes scores.

It runs in the task's folder with a clean environment. Candidates run in its sandbox.
"""

import json
import os
import sys
import threading
from collections.abc import Callable, Mapping
from functools import cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from pickle import PicklingError
from typing import Any, NamedTuple

from evosearch.drawing import svg
from evosearch.programs import guest
from evosearch.programs.bar import Bar, rungs
from evosearch.programs.reads import Reads
from evosearch.programs.reports import PLAIN_SCORE, Report, Unscored, summed
from evosearch.programs.standins import provide_stand_ins
from evosearch.sandbox.grants import PYTHON_FOLDERS
from evosearch.sandbox.rules import Rules
from evosearch.sandbox.warden import Died, Sandbox
from evosearch.search.candidate import Evaluation

TRAIN, TEST = "train", "test"
REJECTED = "the evaluator rejects its output"  # what follows may quote answers, so no model sees it
MAX_OUTPUT = 64 << 20  # bytes of JSON for one instance


class Brief(NamedTuple):
    evaluator: Path | None
    draw: Path | None
    command: str | None
    metric: str | None
    private_files: bool
    sign: int
    timeout: float
    rules: Rules


class Case(NamedTuple):
    """One evaluation."""

    files: dict[str, str]
    split: str = TRAIN
    seed: int = 0
    bar: Bar | None = None  # stop as soon as it clearly falls short of this
    trace: bool = False  # note the files that the evaluator reads, here or in the sandbox
    draw: bool = False  # the first instance alone, with its picture as the feedback


class Invalid(Exception):
    """The candidate has no score. The message says why."""


class Judge:
    def __init__(self, brief: Brief, sandbox: Sandbox) -> None:
        self._brief = brief
        self._sandbox = sandbox
        self._reads = Reads()
        known = set(sys.modules)
        self._evaluator: Any = brief.evaluator and guest.load_module(brief.evaluator)
        needed = ("instances", "score") if brief.command else ("instances", "run", "score")
        self._by_instance = all(hasattr(self._evaluator, name) for name in needed)
        if self._evaluator and not self._by_instance:
            if brief.command:
                raise Invalid("beside a command, it must define instances and score")
            if not hasattr(self._evaluator, "evaluate"):
                raise Invalid("it must define evaluate(program_path), or instances, run and score")
        if brief.draw and not self._by_instance:
            raise Invalid("the task has `draw`, which needs an evaluator that defines instances")
        sandbox.warm(name for name in sys.modules.copy() if name not in known and _is_library(name))
        self._instances = cache(
            lambda split: list((self._by_instance and self._evaluator.instances(split)) or ())
        )
        if self._by_instance and not self._instances(TRAIN):
            raise Invalid(f"instances({TRAIN!r}) is empty")

    def test_scale(self) -> float:
        """The size of the test split relative to the training split; 0 if there is none."""
        return len(self._instances(TEST)) / max(len(self._instances(TRAIN)), 1)

    def evaluate(self, case: Case) -> tuple[Evaluation, set[Path]]:
        brief = self._brief
        assignment = guest.Assignment(
            case.files,
            brief.evaluator,
            brief.command,
            brief.metric,
            self._by_instance,
            case.seed,
            case.trace,
        )
        read: list[str] = []

        def converse(channel: Connection) -> Evaluation:
            channel.send(assignment)
            receive = partial(_receive, channel, read)
            if not self._by_instance:
                return summed([Report.of(receive(), PLAIN_SCORE)], brief.sign)
            instances = self._instances(case.split)
            instances = instances[:1] if case.draw else instances
            run = partial(_run, channel, receive)
            outputs = _run_all(channel, receive, instances) if brief.command else None
            if case.draw and brief.draw:
                return self._picture(
                    brief.draw, instances[0], outputs[0] if outputs else run(instances[0])
                )
            if outputs:
                return summed(self._score(instances, outputs), brief.sign)
            return self._race(instances, run, case.bar)

        try:
            timeout = brief.timeout * (max(self.test_scale(), 1) if case.split == TEST else 1)
            evaluation = self._sandbox.run(converse, timeout)
        except (Died, Invalid, Unscored, OverflowError) as reason:
            evaluation = Evaluation(error=str(reason))
        files = map(Path, read + self._reads.drain()) if case.trace else ()
        return evaluation, {file for file in files if not _is_installed(file)}

    def _race(self, instances: list[Any], run: Callable[[Any], Any], bar: Bar | None) -> Evaluation:
        sign, reports = self._brief.sign, dict[int, Report]()
        for numbers in rungs(len(instances)):
            scores = {n: sign * report.score for n, report in reports.items()}
            if bar and (estimate := bar.missed_by(scores)) is not None:
                return Evaluation(estimate, partial=True)
            batch = [instances[n] for n in numbers]
            reports.update(zip(numbers, self._score(batch, list(map(run, batch))), strict=True))
        return summed([reports[n] for n in sorted(reports)], sign)

    def _picture(self, file: Path, instance: Any, output: Any) -> Evaluation:
        try:
            with self._sandbox.off_the_clock():
                draw = guest.load_module(file).draw
                return Evaluation(feedback=svg(lambda axes: draw(axes, instance, output)))
        except Exception as error:
            raise Invalid(guest.describe(error, file)) from None

    def _score(self, instances: list[Any], outputs: list[Any]) -> list[Report]:
        try:
            with self._sandbox.off_the_clock():
                results = list(map(self._evaluator.score, instances, outputs, strict=True))
        except Exception as error:
            reason = guest.describe(error, Path(self._evaluator.__file__))
            answers = any(isinstance(one, Mapping) and "private" in one for one in instances)
            secret = answers or self._brief.private_files
            raise Invalid(f"{REJECTED}: {reason}" if secret else reason) from None
        return [Report.of(result, self._brief.metric) for result in results]


def _run_all(channel: Connection, receive: Callable[[], Any], instances: list[Any]) -> list[str]:
    """A command reads a line for each instance, and writes a line for each."""
    shown = map(_public, instances)
    try:
        lines = [one if isinstance(one, str) else json.dumps(one) for one in shown]
    except (TypeError, ValueError) as error:
        raise Invalid(f"an instance for a command must be text or JSON: {error}") from None
    channel.send("".join(f"{line}\n" for line in lines))
    outputs = str(receive()).splitlines()
    if len(outputs) != len(instances):
        raise Invalid(f"$RESULT has {len(outputs)} lines for {len(instances)} instances")
    return outputs


def _public(instance: Any) -> Any:
    if not isinstance(instance, Mapping):
        return instance
    return {k: v for k, v in instance.items() if k not in ("private", "stream")}


def _run(channel: Connection, receive: Callable[[], Any], instance: Any) -> Any:
    """Hand over an instance without its private part, and any stream one input at a time."""
    stream = instance.get("stream") if isinstance(instance, Mapping) else None
    try:
        channel.send((_public(instance), None if stream is None else len(stream)))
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
    except OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise Invalid(f"its output is not plain data of at most {MAX_OUTPUT >> 20} MB") from None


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
    evaluator = brief.evaluator or Path("command").absolute()
    sys.path[:0] = [str(evaluator.parent), str(Path.cwd())]
    provide_stand_ins()
    sandbox = Sandbox(brief.rules, guest.serve)
    threading.Thread(target=_exit_with_parent, args=[lifeline], daemon=True).start()
    try:
        judge = Judge(brief, sandbox)
        parent.send(judge.test_scale())
    except BaseException as error:
        parent.send(str(error) if isinstance(error, Invalid) else guest.describe(error, evaluator))
        return
    while True:
        parent.send(judge.evaluate(parent.recv()))
