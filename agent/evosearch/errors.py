"""Defines the ways that a command can fail, and words their messages for the user."""

import json
import shlex
import sys
from pathlib import Path
from typing import Any


class TaskError(Exception):
    """The task, its files or the command line are wrong. The command exits 2."""


class RunError(Exception):
    """The run could not finish. What it paid for is in the journal, and the command exits 1."""


class Unfinished(BaseException):
    """The run ended early, and can be resumed from `folder`."""

    def __init__(self, reason: str, folder: Path, result: Any) -> None:
        super().__init__(reason)
        self.folder = folder
        self.result = result  # the Result so far; None if that could not be written

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.folder, self.result)


class Stopped(Unfinished, RunError):
    """By a failure."""


class Interrupted(Unfinished, KeyboardInterrupt):
    """By Ctrl-C."""


class Unusable(Exception):
    """A model's reply holds no candidate. The message says why, and only that query fails."""


def missing_extra(extra: str, user: str) -> TaskError:
    """The error for when `user`, such as a setting, needs an extra that is not installed."""
    if extra in ("ray", "vllm") and sys.version_info >= (3, 15):
        return TaskError(f"{user} needs {extra}, which has no build for this Python: use 3.14")
    return TaskError(f"{user} needs the extra {extra}. Install it with: {_install_command(extra)}")


def _install_command(extra: str) -> str:
    """For the environment that is running, from wherever evo was installed."""
    from importlib.metadata import distribution

    ours = distribution("evosearch")
    origin = json.loads(ours.read_text("direct_url.json") or "{}")
    vcs = origin.get("vcs_info", {})
    url = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin.get("url")
    pip = [sys.executable, "-m", "pip", "install"]
    if (ours.read_text("INSTALLER") or "").strip() == "uv":  # its environments have no pip
        pip = ["uv", "pip", "install", "--python", sys.executable]
    editable = ["-e"] * origin.get("dir_info", {}).get("editable", False)
    return shlex.join([*pip, *editable, f"evosearch[{extra}]" + (f" @ {url}" if url else "")])


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def shortened(text: str, room: int) -> str:
    """With its middle cut out and marked. Most of the room goes to the end, where causes are."""
    if len(text) <= max(room, 80):
        return text
    head, tail = max(room - 40, 40) // 3, max(room - 40, 40) * 2 // 3
    return f"{text[:head]}\n[... {len(text) - head - tail:,} characters cut ...]\n{text[-tail:]}"
