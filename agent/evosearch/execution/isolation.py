"""Decides which files and variables a sandbox gets, and names the setting behind a denial."""

import os
import re
import subprocess
import sys
from collections.abc import Collection
from functools import cache
from pathlib import Path

from evosearch.errors import TaskError
from evosearch.execution.sandbox import grants
from evosearch.execution.sandbox.confinement import obstacle
from evosearch.execution.sandbox.fork_server import UNCONFINABLE
from evosearch.execution.sandbox.grants import Grants
from evosearch.execution.sandbox.rules import Rules
from evosearch.execution.secrets import Secrets
from evosearch.execution.setup import Setup

_OPT_OUT = "to run candidates unconfined, with all of your access, set sandbox.confine: false"
_WITHHELD = (
    "the original program and the code that scores it are kept from the sandbox, so use the "
    "candidate's path, or name the file in sandbox.read"
)
_INHERITED = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "TMPDIR")
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_ADVICE = {
    UNCONFINABLE: _OPT_OUT,
    r"Network is down|name resolution|service not known": "sandbox.network allows the network",
    r"Permission denied": (
        "sandbox.read or sandbox.write can allow a path that is not private, "
        "such as one that is hidden because it holds a key"
    ),
    r"KeyError: '[A-Z][A-Z0-9_]+'": "sandbox.env passes a variable on",
    r"MemoryError|Cannot allocate memory": "the limit is sandbox.memory",
    r"File too large|File size limit": "the limit is sandbox.disk",
    r"CUDA|NVIDIA": "sandbox.gpu allows a GPU",
}


def require_confinable(rules: Rules) -> None:
    if rules.confined and (reason := obstacle()):
        raise TaskError(f"{reason}; {_OPT_OUT}")


def grants_for(setup: Setup, secrets: Secrets, hidden: Collection[Path]) -> Grants:
    """`hidden` are those of the task's own files that `sandbox.read` alone can make readable."""
    private = [*setup.private, *set(hidden) - set(setup.read)]
    libraries, named = _import_path(tuple(environment_for(setup).items())), setup.code + setup.read
    return Grants(
        setup.folders, libraries, named, private, secrets.is_secret, setup.write, setup.rules
    )


def environment_for(setup: Setup) -> dict[str, str]:
    if unset := [name for name in setup.env if name not in os.environ]:
        raise TaskError(f"sandbox.env names {unset[0]}, which is not set")
    names = [*_INHERITED, *setup.env, *["CUDA_VISIBLE_DEVICES"] * setup.rules.gpu]
    passed = {name: os.environ[name] for name in names if name in os.environ}
    if "PYTHONPATH" in passed:  # the evaluator runs in another folder
        entries = passed["PYTHONPATH"].split(os.pathsep)
        passed["PYTHONPATH"] = os.pathsep.join(str(Path(entry).absolute()) for entry in entries)
    fixed = {"LANG": "C.UTF-8", "PYTHONUTF8": "1", "PYTHONHASHSEED": "0"}
    return fixed | dict.fromkeys(_THREADS, "1") | passed


@cache
def _import_path(environment: tuple[tuple[str, str], ...]) -> list[Path]:
    """What an evaluator can import from outside Python's own folders."""
    command = [sys.executable, "-P", "-c", "import sys; print(*sys.path, sep='\\n')"]
    entries = subprocess.check_output(command, env=dict(environment), encoding="utf-8")
    paths = map(Path, entries.splitlines())
    return [path for path in paths if not any(map(path.is_relative_to, grants.PYTHON_FOLDERS))]


def explained(error: str, setup: Setup) -> str:
    """With the setting that would have allowed it."""
    withheld = "|".join(re.escape(file.name) for file in setup.code)
    if withheld and re.search(
        rf"Permission denied: '(.*/)?({withheld})'|({withheld})'?:.* Permission denied", error
    ):
        return f"{error}; {_WITHHELD}"
    advice = next((text for sign, text in _ADVICE.items() if re.search(sign, error)), None)
    return f"{error}; {advice}" if advice else error
