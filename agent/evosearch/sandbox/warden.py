"""The warden: a warm process that forks one child for each job, and ends all that it started.

It is forked before its owner reads anything private, so its children inherit no secret. When
its owner dies, however that happens, it sees the connection close and cleans up.
"""

import ctypes
import importlib
import os
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import NoReturn, TypeVar

import psutil

from evosearch.sandbox.rules import Rules

T = TypeVar("T")
Job = Callable[[Connection], None]

TICK = 0.05  # seconds between checks of the limits
KEPT_OUTPUT = 2048  # bytes
_PR_SET_CHILD_SUBREAPER = 36


class Died(Exception):
    """The sandboxed process ended before it had answered. The message says how."""


class Sandbox:
    def __init__(self, rules: Rules, job: Job) -> None:
        """Fork the warden. `job` is what each sandboxed process runs."""
        self._control, theirs = Pipe()
        if os.fork() == 0:
            try:
                _close_all_but(theirs.fileno())
                _Warden(rules, job, theirs).serve()
            finally:
                os._exit(0)
        theirs.close()

    def warm(self, modules: Iterable[str]) -> None:
        """Import these once in the warden, so that no job pays for them."""
        self._control.send(list(modules))
        self._control.recv()

    def run(self, converse: Callable[[Connection], T], timeout: float) -> T:
        """Start a process and talk to it. It is gone, with its children, when this returns."""
        ours, theirs = Pipe()
        self._control.send(timeout)
        with theirs:
            send_handle(self._control, theirs.fileno(), 0)
        try:
            with ours, suppress(EOFError, ConnectionError):
                return converse(ours)
        finally:
            self._control.send(None)
            ending = self._control.recv()
        raise Died(ending)


class _Warden:
    def __init__(self, rules: Rules, job: Job, control: Connection) -> None:
        self._rules = rules
        self._job = job
        self._control = control
        if sys.platform == "linux":  # orphans become our children, so none can slip away
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def serve(self) -> None:
        while True:
            order = self._control.recv()
            if isinstance(order, list):
                for module in order:
                    with suppress(Exception):
                        importlib.import_module(module)
                self._control.send(None)
                continue
            with tempfile.TemporaryDirectory(prefix="evo-", ignore_cleanup_errors=True) as scratch:
                ending = self._supervise(recv_handle(self._control), order, Path(scratch))
            self._control.recv()
            self._control.send(ending)

    def _supervise(self, channel: int, timeout: float, scratch: Path) -> str:
        """Run one job to its end, and say what that was."""
        output, sink = os.pipe()
        if (child := os.fork()) == 0:
            self._become_job(channel, sink, scratch)
        os.close(channel)
        began = checked = time.monotonic()
        printed, breach = b"", None
        try:
            while breach is None:
                ready = wait([self._control, output], TICK)
                if output in ready:
                    printed = (printed + os.read(output, 1 << 16))[-KEPT_OUTPUT:]
                if self._control in ready:
                    break
                if (now := time.monotonic()) - checked >= TICK:
                    if os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                        break
                    late = f"it ran over {timeout:g} s (sandbox.timeout)"
                    checked, breach = now, late if now - began > timeout else self._breach(scratch)
        finally:
            code = _end_all(child)
            os.close(output)
            os.close(sink)
        return breach or _describe(code, printed)

    def _become_job(self, channel: int, sink: int, scratch: Path) -> NoReturn:
        try:
            os.setsid()
            os.dup2(sink, 1)
            os.dup2(sink, 2)
            _close_all_but(channel)
            os.environ["TMPDIR"] = os.environ["HOME"] = tempfile.tempdir = str(scratch)
            for limit, most in (
                (resource.RLIMIT_DATA, self._rules.memory),
                (resource.RLIMIT_FSIZE, self._rules.disk),
                (resource.RLIMIT_CORE, 0),
            ):
                with suppress(ValueError):  # the system's own limit is lower
                    resource.setrlimit(limit, (most, most))
            self._job(Connection(channel))
        except BaseException as error:
            os.write(2, f"{error!r}\n".encode())
        finally:
            os._exit(1)

    def _breach(self, scratch: Path) -> str | None:
        """The limits that hold for all of a job's processes together, which rlimits cannot."""
        processes = psutil.Process().children(recursive=True)
        if len(processes) > self._rules.processes:
            return f"it started over {self._rules.processes} processes (sandbox.processes)"
        if _memory(processes, self._rules.memory) > self._rules.memory:
            return f"it used over {self._rules.memory / 1e6:g} MB of memory (sandbox.memory)"
        if _disk(scratch) > self._rules.disk:
            return f"it wrote over {self._rules.disk / 1e6:g} MB of files (sandbox.disk)"
        return None


def _memory(processes: list[psutil.Process], limit: int) -> int:
    with suppress(psutil.Error):
        resident: int = sum(process.memory_info().rss for process in processes)
        if resident > limit and sys.platform == "linux":  # count pages shared by forks only once
            return sum(process.memory_full_info().pss for process in processes)
        return resident
    return 0


def _disk(folder: Path) -> int:
    used = 0
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            with suppress(OSError):
                used += max(os.lstat(Path(parent, name)).st_blocks * 512, 4096)
    return used


def _end_all(child: int) -> int:
    """Kill and reap every descendant. Returns the child's exit code."""
    for kill in (os.killpg, os.kill):  # it may not have its own group yet
        with suppress(OSError):
            kill(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with suppress(ChildProcessError):
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    process.kill()
    return code


def _describe(code: int, printed: bytes) -> str:
    how = f"it exited with code {code}" if code >= 0 else f"it died: {signal.strsignal(-code)}"
    lines = printed.decode(errors="replace").strip().splitlines()
    return f"{how}, after printing {lines[-1][-200:]!r}" if lines else how


def _close_all_but(kept: int) -> None:
    os.closerange(3, kept)
    os.closerange(kept + 1, 2**31 - 1)
