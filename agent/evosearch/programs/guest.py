"""The side of an evaluation that runs in the sandbox, with the candidate.

Nothing here is trusted. It receives pickles, and can send back only JSON.
"""

import importlib.util
import json
import os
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

from evosearch.programs.reads import Reads
from evosearch.programs.reports import Report

MAX_LOG = 1000  # characters of what a failed command printed


class Assignment(NamedTuple):
    files: dict[str, str]
    evaluator: Path | None
    command: str | None
    metric: str | None
    by_instance: bool  # the judge has instances, and scores the output for each
    seed: int
    trace: bool  # report the files that are read


class CommandFailed(Exception):
    pass


def serve(channel: Connection) -> None:
    assignment: Assignment = channel.recv()
    reads = Reads() if assignment.trace else None

    def send(**message: Any) -> None:
        traced = {"read": reads.drain()} if reads else {}
        channel.send_bytes(json.dumps(message | traced, default=_plain).encode())

    folder = Path(tempfile.gettempdir())
    paths = [folder / name for name in assignment.files]
    try:
        for path, text in zip(paths, assignment.files.values(), strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        if len(paths) > 1:  # they import each other, not the originals beside the evaluator
            sys.path[:0] = [str(paths[0].parent), str(folder)]
        random.seed(assignment.seed)
        np.random.seed(assignment.seed)  # noqa: NPY002  (candidates use it without asking)
        _carry_out(assignment, paths[0], channel, send)
    except BaseException as error:
        send(error=describe(error, *paths))


def _carry_out(
    assignment: Assignment, path: Path, channel: Connection, send: Callable[..., None]
) -> None:
    if assignment.command and assignment.by_instance:
        send(output=_run_command(assignment.command, path, assignment.seed, channel.recv()))
    elif assignment.command:
        result = json.loads(_run_command(assignment.command, path, assignment.seed, ""))
        send(output=Report.of(result, assignment.metric).plain())
    elif assignment.evaluator:
        evaluator = load_module(assignment.evaluator)
        if assignment.by_instance:
            program = load_module(path) if path.suffix == ".py" else path
            _run_instances(channel, send, evaluator, program)
        else:
            send(output=Report.of(evaluator.evaluate(str(path)), assignment.metric).plain())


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
        log.seek(0)
        printed = log.read(MAX_LOG).decode(errors="replace")  # a compiler's first error is the one
    if code or not result.exists():
        raise CommandFailed(f"{f'exit code {code}' if code else 'it wrote no $RESULT'}: {printed}")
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
    """One line, with the place in `sources` where it went wrong."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename) in sources]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    text = " ".join(str(error).replace(f"{sources[0].parent}/", "").split())[:400]
    return f"{type(error).__name__}{': ' if text else ''}{text}{place}"


def _run_instances(
    channel: Connection, send: Callable[..., None], evaluator: ModuleType, program: object
) -> None:
    while True:
        instance, steps = channel.recv()
        output = evaluator.run(program, instance)
        if steps is None:
            send(output=output)
        for _ in range(steps or 0):  # online: `run` gave a function to call with each input
            send(output=output(channel.recv()))


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"only plain data can be returned, not {type(value).__name__}")
