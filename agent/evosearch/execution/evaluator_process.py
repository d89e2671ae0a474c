"""Holds a task's instances and computes scores, in a process that candidates cannot reach.

It runs in the task's folder with a clean environment. Candidates run in its sandbox.
"""

import ast
import json
import marshal
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from evosearch.errors import shortened
from evosearch.evolution.candidate import Evaluation
from evosearch.execution import candidate_runner, outputs
from evosearch.execution.candidate_runner import EVALUATOR_SEED, Harness
from evosearch.execution.compat import provide_peer_modules
from evosearch.execution.drawing import svg
from evosearch.execution.file_trace import FileTrace
from evosearch.execution.instances import (
    TEST,
    TRAIN,
    Instances,
    has_answers,
    names_used,
    pickled,
    public,
    stream_of,
)
from evosearch.execution.pruner import Pruner, rungs
from evosearch.execution.reports import MAX_ERROR, PLAIN_SCORE, Report, Unscored, summed
from evosearch.execution.sandbox.fork_server import Died, Sandbox
from evosearch.execution.sandbox.grants import PYTHON_FOLDERS
from evosearch.execution.setup import Setup, folder_of
from evosearch.execution.slicing import imported_from, without_scoring

REJECTED = "the evaluator rejects its output"  # what follows may quote answers, so no model sees it
MAX_OUTPUT = 64 << 20  # bytes of JSON for one instance
TRUSTED_SECONDS = 60  # beyond a candidate's limit, for loading the evaluator or for one `score`


class Loaded(NamedTuple):
    """What is found as the evaluator is loaded."""

    harness: Harness
    test_scale: float  # the size of the test split over that of the training split
    instances: bytes | None  # pickled, unless it was given them or they cannot be
    repeatable: bool  # whether the evaluator made the very instances that it was given
    single_use: bool = False  # `score` cannot run in a fork, so each evaluation needs a new process


class Case(NamedTuple):
    """One evaluation."""

    files: dict[str, str]
    split: str = TRAIN
    seed: int = 0
    pruner: Pruner | None = None  # stop as soon as it clearly falls short of this
    trace: bool = False  # note the files that the evaluator reads, here or in the sandbox
    draw: bool = False  # the first instance alone, with its picture as the feedback
    in_place: bool = False  # lay it over a copy of the task's folder
    urgent: bool = False  # go ahead of the evaluations that are waiting


@dataclass
class Outcome:
    evaluation: Evaluation = field(default_factory=Evaluation)
    # Errors by their kind. Each is a failure, unless the start has one of that kind too.
    suspicions: dict[str, str] = field(default_factory=dict)
    files_read: set[Path] = field(default_factory=set)  # these two only if the case was traced
    unopened: bool = False  # nothing opened the candidate's files


class Invalid(Exception):
    """The candidate has no score. The message says why."""


class _Evaluator:
    def __init__(self, setup: Setup, sandbox: Sandbox, given: bytes | None) -> None:
        """It uses the `given` instances, which are pickled, in place of the evaluator's own."""
        self._setup = setup
        self._sandbox = sandbox
        self._file_trace = FileTrace()
        granted, known = (
            [*filter(None, [setup.evaluator]), *setup.read, *setup.write],
            set(sys.modules),
        )
        folder = folder_of(setup.program) or setup.home
        harness = Harness(setup.evaluator, setup.command, setup.metric, folder, granted)
        candidate_runner.seed(EVALUATOR_SEED)
        self._evaluator: Any = harness.evaluator and candidate_runner.load_module(harness.evaluator)
        needed = ("instances", "score") if harness.command else ("instances", "run", "score")
        by_instance = all(hasattr(self._evaluator, name) for name in needed)
        if self._evaluator and not by_instance:
            if harness.command:
                raise Invalid("beside a command, it must define instances and score")
            if not hasattr(self._evaluator, "evaluate"):
                raise Invalid("it must define evaluate(program_path), or instances, run and score")
        if setup.draw and not by_instance:
            raise Invalid("the task has `draw`, which needs an evaluator that defines instances")
        sandbox.warm(name for name in sys.modules.copy() if name not in known and _is_library(name))
        self._instances: Instances = {}
        self.summary = (
            self._with_instances(harness, given) if by_instance else Loaded(harness, 0, None, True)
        )

    def evaluate(self, case: Case) -> Outcome:
        setup, harness, outcome = self._setup, self.summary.harness, Outcome()
        timeout = setup.timeout * (max(self.summary.test_scale, 1) if case.split == TEST else 1)
        # By its default action, the alarm ends this process even while `score` is in C code.
        wind_alarm = partial(signal.setitimer, signal.ITIMER_REAL, timeout + TRUSTED_SECONDS)

        score = partial(self._score, wind_alarm=wind_alarm)
        total = partial(summed, sign=setup.sign, suspicions=outcome.suspicions)

        def converse(channel: Connection) -> Evaluation:
            channel.send(
                candidate_runner.Assignment(
                    harness, case.files, case.seed, case.in_place, case.trace
                )
            )
            receive = partial(_receive, channel, outcome)
            if not harness.by_instance:
                return total([Report.of(receive(), PLAIN_SCORE)])
            instances = self._instances[case.split][: 1 if case.draw else None]
            run = partial(_run, channel, receive)
            outputs = _run_all(channel, receive, instances) if harness.command else None
            if case.draw and setup.draw:
                output = outputs[0] if outputs else run(instances[0])
                return self._picture(setup.draw, instances[0], output)
            if outputs:
                return total(score(instances, outputs))
            sign, reports = setup.sign, dict[int, Report]()
            for numbers in rungs(len(instances)):
                scores = {n: sign * report.score for n, report in reports.items()}
                if case.pruner and (estimate := case.pruner.prunes(scores)) is not None:
                    return Evaluation(estimate, partial=True)
                batch = [instances[n] for n in numbers]
                reports.update(zip(numbers, score(batch, list(map(run, batch))), strict=True))
            return total([reports[n] for n in sorted(reports)])

        if harness.by_instance:
            candidate_runner.seed(EVALUATOR_SEED + 1 + case.seed)
        wind_alarm()
        try:
            outcome.evaluation = self._sandbox.run(converse, timeout)
        except (Died, Invalid, Unscored, OverflowError) as reason:
            outcome.evaluation = Evaluation(error=str(reason))
        signal.setitimer(signal.ITIMER_REAL, 0)
        read = [*outcome.files_read, *map(Path, self._file_trace.drain())] if case.trace else ()
        outcome.files_read = {file for file in read if not _is_installed(file)}
        return outcome

    def _with_instances(self, harness: Harness, given: bytes | None) -> Loaded:
        """The evaluator makes them even if they are given, since `score` may count on that call."""
        setup, evaluator = self._setup, self._evaluator
        made = {split: evaluator.instances(split) for split in (TRAIN, TEST)}
        self._instances = {
            split: [] if made[split] is None else list(made[split]) for split in made
        }
        own = pickled(self._instances)
        if given and given != own:
            self._instances = pickle.loads(given)
        if not self._instances[TRAIN]:
            raise Invalid(f"instances({TRAIN!r}) is empty")
        harness = harness._replace(by_instance=True)
        if harness.evaluator and not harness.command:
            users = [*setup.program, *_own_modules(harness.evaluator)]
            needed = {
                "run",
                *imported_from(harness.evaluator.stem, users),
                *names_used(self._instances, evaluator),
            }
            harness = harness._replace(runner=_runner(harness.evaluator, needed))
        scale = len(self._instances[TEST]) / len(self._instances[TRAIN])
        # A fork has neither its parent's GPU nor its threads. Two of those are ours.
        single_use = setup.rules.gpu or threading.active_count() > 2
        return Loaded(harness, scale, None if given else own, given in (None, own), single_use)

    def _picture(self, file: Path, instance: Any, output: Any) -> Evaluation:
        try:
            with self._sandbox.off_the_clock():
                draw = candidate_runner.load_module(file).draw
                return Evaluation(feedback=svg(lambda axes: draw(axes, instance, output)))
        except Exception as error:
            raise Invalid(candidate_runner.describe(error, file)) from None

    def _score(
        self, instances: list[Any], outputs: list[Any], wind_alarm: Callable[[], object]
    ) -> list[Report]:
        secret, results = bool(self._setup.private) or any(map(has_answers, instances)), []
        try:
            with self._sandbox.off_the_clock():
                for instance, output in zip(instances, outputs, strict=True):
                    results.append(self._evaluator.score(instance, output))
                    wind_alarm()
        except Exception as error:
            reason = candidate_runner.describe(error, Path(self._evaluator.__file__))
            raise Invalid(f"{REJECTED}: {reason}" if secret else reason) from None
        return [Report.of(result, self._setup.metric) for result in results]


def _runner(evaluator: Path, needed: set[str]) -> str:
    """The source of a module that is the evaluator, less all that only scoring needs."""
    tree = ast.Module(without_scoring(evaluator.read_bytes(), needed), [])
    code = marshal.dumps(compile(tree, evaluator, "exec"))
    return f"__file__ = {str(evaluator)!r}\nexec(__import__('marshal').loads({code!r}))\n"


def _run_all(channel: Connection, receive: Callable[[], Any], instances: list[Any]) -> list[str]:
    """A command reads a line for each instance, and writes a line for each."""
    shown = map(public, instances)
    try:
        lines = [one if isinstance(one, str) else json.dumps(one) for one in shown]
    except (TypeError, ValueError) as error:
        raise Invalid(f"an instance for a command must be text or JSON: {error}") from None
    channel.send("".join(f"{line}\n" for line in lines))
    lines = str(receive()).removesuffix("\n").split("\n")
    if len(lines) != len(instances):
        raise Invalid(f"$RESULT has {len(lines)} lines for {len(instances)} instances")
    return lines


def _run(channel: Connection, receive: Callable[[], Any], instance: Any) -> Any:
    """Hand over an instance without its private part, and any stream one input at a time."""
    stream = stream_of(instance)
    try:
        channel.send((public(instance), None if stream is None else len(stream)))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise Invalid(f"an instance must be picklable, and a stream a list: {error}") from None
    if stream is None:
        return receive()
    outputs = []
    for item in stream:
        channel.send(item)
        outputs.append(receive())
    return outputs


def _receive(channel: Connection, outcome: Outcome) -> Any:
    """The next output. What the runner noticed on the way goes into the outcome."""
    try:
        while True:
            match _JSON.decode(channel.recv_bytes(MAX_OUTPUT).decode()):
                case candidate_runner.OUTPUT, output:
                    return output
                case candidate_runner.SUSPECT, str(reason):
                    outcome.suspicions[reason] = _as_error(reason)
                case candidate_runner.READ, list(paths):
                    outcome.files_read.update(map(Path, paths))
                case candidate_runner.UNOPENED, bool(unopened):
                    outcome.unopened = unopened
                case _, error:
                    raise Invalid(_as_error(str(error)))
    except ConnectionError:
        raise
    except OSError, ValueError, TypeError, RecursionError:
        raise Invalid(f"its output is not plain data of at most {MAX_OUTPUT >> 20} MB") from None


def _as_error(text: str) -> str:
    return shortened(text, MAX_ERROR).encode(errors="replace").decode()


def _not_nan(constant: str) -> float:
    if constant == "NaN":  # every comparison with it is false, so it passes most checks
        raise Invalid("its output holds NaN")
    return float(constant)


_JSON = json.JSONDecoder(object_hook=outputs.decoded, parse_constant=_not_nan)


def _own_modules(evaluator: Path) -> list[Path]:
    """The files beside the evaluator, which may import from it."""
    return [file for file in evaluator.parent.glob("*.py") if file != evaluator]


def _is_library(module: str) -> bool:
    """Installed code is safe to import in the fork server; the task's own may hold answers."""
    file = getattr(sys.modules[module], "__file__", None)
    return file is not None and _is_installed(Path(file))


def _is_installed(file: Path) -> bool:
    """Judged by the nearest folder, as a task can hold an environment or lie inside one."""
    nearest = next((p for p in file.parents if p in PYTHON_FOLDERS or p == Path.cwd()), None)
    return nearest in PYTHON_FOLDERS


def _exit_with_parent(lifeline: int) -> None:
    def wait() -> None:
        os.read(lifeline, 1)
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


def main() -> None:
    parent, lifeline = Connection(int(sys.argv[1])), int(sys.argv[2])
    rules, evaluator = parent.recv()
    evaluator = evaluator or Path("command").absolute()
    sys.path[:0] = [str(evaluator.parent), str(Path.cwd())]
    provide_peer_modules()
    candidate_runner.warm_up()
    sandbox = Sandbox(rules, candidate_runner.serve)
    setup, instances = (
        parent.recv()
    )  # only now, or each candidate's memory would hold the instances
    _exit_with_parent(lifeline)
    try:
        loaded = _Evaluator(setup, sandbox, instances)
        parent.send(loaded.summary)
    except BaseException as error:
        parent.send(
            str(error)
            if isinstance(error, Invalid)
            else candidate_runner.describe(error, evaluator)
        )
        return
    while True:
        case, access = parent.recv()
        if access:
            sandbox.grant(access)
        # `score` runs in a fork, so nothing that it changes can reach the next evaluation.
        if not loaded.summary.harness.by_instance or loaded.summary.single_use:
            parent.send(loaded.evaluate(case))
        elif (child := os.fork()) == 0:
            try:
                _exit_with_parent(lifeline)
                parent.send(loaded.evaluate(case))
                os._exit(0)
            finally:
                os._exit(1)
        elif os.waitpid(child, 0)[1]:
            os._exit(1)
