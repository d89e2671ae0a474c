"""The side of an evaluation that runs in the sandbox, with the candidate.

Nothing here is trusted. It receives pickles, and can send back only JSON.
"""

import importlib.util
import itertools
import json
import random
import re
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import numpy.random

from evosearch.programs.reads import Reads


class Assignment(NamedTuple):
    evaluator: Path
    filename: str
    source: str
    whole: bool  # call `evaluate(path)`, not `run` on each instance
    trace: bool  # report the files that are read


def serve(channel: Connection) -> None:
    assignment: Assignment = channel.recv()
    reads = Reads() if assignment.trace else None

    def send(**message: Any) -> None:
        traced = {"read": reads.drain()} if reads else {}
        channel.send_bytes(json.dumps(message | traced, default=_plain).encode())

    path = Path(tempfile.gettempdir(), assignment.filename)
    try:
        path.write_bytes(assignment.source.encode())
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002  (the generator that candidates use without asking)
        evaluator = load_module(assignment.evaluator)
        if assignment.whole:
            send(output=_score_of(evaluator.evaluate(str(path))))
        else:
            _run_instances(
                channel, send, evaluator, load_module(path) if path.suffix == ".py" else path
            )
    except BaseException as error:
        send(error=describe(error, path))


def load_module(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    if spec is None:
        raise ImportError(f"{path.name} is not a Python file")
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)  # for pickle; but never over a library
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def describe(error: BaseException, source: Path) -> str:
    """One line, with the place in `source` where it went wrong."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(source)]
    place = f" ({source.name}, line {frames[-1].lineno})" if frames else ""
    text = " ".join(str(error).replace(f"{source.parent}/", "").split())[:400]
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


def _score_of(result: Any) -> Any:
    """The score in what `evaluate` returned. Other metrics never stand in for it."""
    metrics = _field(result, "metrics")
    error = _field(result, "error") or _field(metrics, "error")
    if isinstance(error, str) and re.search("Permission denied|Network is down", error):
        raise PermissionError(error)  # the evaluator hid a denial behind a score
    for holder, name in itertools.product((result, metrics), ("combined_score", "score")):
        if (score := _field(holder, name)) is not None:
            return score
    if isinstance(result, Mapping) or metrics is not None:
        raise ValueError(f"evaluate() gave no combined_score or score: {metrics or result}")
    return result


def _field(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"only plain data can be returned, not {type(value).__name__}")
