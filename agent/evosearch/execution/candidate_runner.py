"""Runs one candidate inside the sandbox, and sends its outputs to the evaluator process.

Nothing here is trusted. It receives pickles, and can send back only JSON.
"""

import importlib.util
import json
import os
import pickle
import pkgutil  # noqa: F401  (or runpy would import it anew for every candidate)
import random
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import numpy.random

from evosearch.errors import shortened
from evosearch.execution import outputs, overlay
from evosearch.execution.file_trace import FileTrace, watch_opening
from evosearch.execution.guards import Guard
from evosearch.execution.reports import MAX_ERROR, Report

# An evaluator loads under this seed wherever it runs. It is none of those that a candidate gets.
EVALUATOR_SEED = 2_654_435_761
OUTPUT, ERROR, SUSPECT, READ, UNOPENED = "output", "error", "suspect", "read", "unopened"


class Harness(NamedTuple):
    """How a task's candidates are run."""

    evaluator: Path | None
    command: str | None
    metric: str | None
    folder: Path  # where the program's files lie
    granted: list[Path]
    by_instance: bool = False  # the evaluator has instances, and scores the output for each
    runner: str = ""  # then, the evaluator's code without what scores


class Assignment(NamedTuple):
    harness: Harness
    files: dict[str, str]
    seed: int
    in_place: bool  # lay it over a copy of the task's folder
    trace: bool  # report the files that are read


class CommandFailed(Exception):
    pass


def serve(channel: Connection) -> None:
    candidate_runner = _Runner(channel, channel.recv())
    try:
        candidate_runner.run()
    except BaseException as error:
        candidate_runner.send(
            ERROR, describe(error, *candidate_runner.paths).replace(f"{candidate_runner.home}/", "")
        )


def warm_up() -> None:
    """Fills the caches that every candidate's process would otherwise fill for itself."""
    for result in [1, 0.5, {"score": 0.5, "metric": 1, "text": ""}] * 8:
        json.dumps(outputs.encoded(Report.of(result).plain()))
        pickle.loads(pickle.dumps(Path.cwd() / "name")).parent.is_relative_to("/")
        importlib.util.spec_from_file_location("name", Path("name.py"))
        seed(0)


class _Runner:
    def __init__(self, channel: Connection, assignment: Assignment) -> None:
        self._channel = channel
        self._harness, self._files, self._seed, self._in_place, self._trace = assignment
        self._scratch = Path(tempfile.gettempdir())
        self._root = self._scratch / "tree" if self._in_place else Path("/")
        folder = self._copy_of(self._harness.folder) if self._in_place else self._scratch
        self.home = self._copy_of(Path.cwd())
        self.paths = [folder / name for name in self._files]
        self._folders = list(dict.fromkeys([str(self.paths[0].parent), str(folder)]))
        self._file_trace: FileTrace | None = None
        self._guard: Guard | None = None
        self._was_opened: Callable[[], bool] = lambda: True

    def run(self) -> None:
        harness, path = self._harness, self.paths[0]
        self._write_files()
        if self._trace:
            self._file_trace, self._was_opened = FileTrace(), watch_opening(self.paths)
        seed(self._seed)
        if harness.command and harness.by_instance:
            self._deliver(_run_command(harness.command, path, self._seed, self._channel.recv()))
        elif harness.command:
            result = json.loads(_run_command(harness.command, path, self._seed, ""))
            self._deliver(Report.of(result, harness.metric).plain())
        elif harness.evaluator and harness.by_instance:
            self._run_instances(self._scratch / "runner" / harness.evaluator.name)
        elif harness.evaluator:
            evaluator = load_module(self._copy_of(harness.evaluator))
            self._guard = Guard(evaluator)
            self._deliver(Report.of(evaluator.evaluate(str(path)), harness.metric).plain())

    def send(self, kind: str, value: Any) -> None:
        self._channel.send_bytes(json.dumps([kind, outputs.encoded(value)]).encode())

    def _write_files(self) -> None:
        harness, home = self._harness, Path.cwd()
        if self._in_place:
            files = {harness.folder / name: text for name, text in self._files.items()}
            overlay.lay_over(self._root, files, home, harness.granted)
            os.chdir(self.home)
            os.environ["PYTHONPATH"] = os.pathsep.join(
                str(self._copy_of(Path(entry))) if Path(entry).is_relative_to(home) else entry
                for entry in os.environ.get("PYTHONPATH", str(home)).split(os.pathsep)
            )
            sys.path[:0] = [str(self.home)]
        else:
            for path, text in zip(self.paths, self._files.values(), strict=True):
                overlay.write(path, text)
        # An evaluator that is given a path may also import the original, to compare with it.
        if len(self.paths) > 1 or self._in_place or harness.by_instance:
            sys.path[:0] = self._folders

    def _run_instances(self, runner: Path) -> None:
        overlay.write(runner, self._harness.runner)  # where a spawned process can import it too
        sys.path.insert(0, str(runner.parent))
        seed(EVALUATOR_SEED)
        evaluator, path = load_module(runner), self.paths[0]
        self._guard = Guard(evaluator)
        seed(self._seed)
        program = load_module(path) if path.suffix == ".py" else path
        while True:
            instance, steps = self._channel.recv()
            output = evaluator.run(program, instance)
            if steps:  # online: `run` gave a function to call with each input
                for _ in range(steps - 1):
                    self.send(OUTPUT, output(self._channel.recv()))
                self._deliver(output(self._channel.recv()))
            elif steps is None:
                self._deliver(output)

    def _deliver(self, output: Any) -> None:
        """With all that was noticed on the way to it."""
        for reason in self._guard.replacements() if self._guard else ():
            self.send(SUSPECT, reason)
        if self._file_trace:
            root = str(self._root).rstrip("/")
            self.send(READ, [path.removeprefix(root) for path in self._file_trace.drain()])
            self.send(UNOPENED, not self._was_opened())
        self.send(OUTPUT, output)

    def _copy_of(self, path: Path) -> Path:
        return overlay.under(self._root, path) if self._in_place else path


def seed(number: int) -> None:
    """Seeds the global generators, and the NumPy ones that will be made without a seed."""
    random.seed(number)
    np.random.seed(number % 2**32)  # noqa: NPY002  (candidates use it without asking)
    vars(np.random.bit_generator)["randbits"] = random.Random(number).getrandbits


def _run_command(command: str, program: Path, seed: int, given: str) -> str:
    """What it wrote to $RESULT. Paths reach the shell as variables, so they stay text."""
    result = Path(tempfile.mkdtemp(), "result")
    variables = {"PROGRAM": str(program), "RESULT": str(result), "SEED": str(seed)}
    with tempfile.TemporaryFile() as log:
        code = subprocess.run(
            ["sh", "-c", command],
            input=given.encode(),
            stdout=log,
            stderr=log,
            env=os.environ | variables,
        ).returncode
        if code or not result.exists():
            log.seek(0)
            printed = log.read(MAX_ERROR)  # a compiler's first error counts, and a test run's last
            log.seek(max(len(printed), log.seek(0, os.SEEK_END) - (1 << 20)))
            how = f"exit code {code}" if code else "it wrote no $RESULT"
            raise CommandFailed(f"{how}: {(printed + log.read()).decode(errors='replace')}")
    return result.read_text("utf-8-sig")


def load_module(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    if spec is None:
        raise ImportError(f"{path.name} is not a Python file")
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)  # for pickle; but never over a library
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def describe(error: BaseException, *sources: Path) -> str:
    """The error with its place in `sources`, then the calls that led there, then its cause."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename) in sources]
    places = list(
        dict.fromkeys(f"{Path(f.filename).name}, line {f.lineno}" for f in reversed(frames))
    )
    text = str(error).replace(f"{sources[0].parent}/", "").strip()
    first, *rest = f"{type(error).__name__}{': ' if text else ''}{text}".split("\n")
    lines = [f"{first} ({places[0]})" if places else first]
    lines += [*(f"  called from {place}" for place in places[1:5]), *rest]
    if cause := error.__cause__:
        lines.append(f"caused by {type(cause).__name__}: {str(cause).strip()}")
    return shortened("\n".join(lines), MAX_ERROR)
