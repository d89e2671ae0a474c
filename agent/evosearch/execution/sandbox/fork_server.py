"""Forks a confined process for each job, enforces its limits, and ends all that it started.

It is forked before its owner reads anything private, so its children inherit no secret. When
its owner dies, however that happens, it sees the connection close and cleans up.
"""

import ctypes
import gc
import importlib
import os
import resource
import select
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import Any, NoReturn

import psutil

from evosearch.execution.sandbox.broker import Broker
from evosearch.execution.sandbox.confinement import Confinement
from evosearch.execution.sandbox.rules import Access, Rules
from evosearch.execution.sandbox.site import sitecustomize
from evosearch.execution.sandbox.usage import breach, memory_breach

Job = Callable[[Connection], None]

TICK = 0.05  # seconds between checks of the limits
KEPT_OUTPUT = 900  # bytes
UNCONFINABLE = "it could not be confined"
_LONG_ENOUGH = 1e6  # seconds
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024  # bytes
_PR_SET_CHILD_SUBREAPER = 36


class Died(Exception):
    """The sandboxed process ended before it had answered. The message says how."""


class Sandbox:
    def __init__(self, rules: Rules, job: Job) -> None:
        """Fork the fork server. `job` is what each sandboxed process runs."""
        self._control, theirs = Pipe()
        if os.fork() == 0:
            try:
                _close_all_but(theirs.fileno())
                _ForkServer(rules, job, theirs).serve()
            finally:
                os._exit(0)
        theirs.close()

    def warm(self, modules: Iterable[str]) -> None:
        """Import these once in the fork server, so that no job pays for them."""
        self._control.send(list(modules))
        self._control.recv()

    def grant(self, access: Access) -> None:
        """What the jobs from now on can read and write."""
        self._control.send(access)

    def run[T](self, converse: Callable[[Connection], T], timeout: float) -> T:
        """Start a process and talk to it. It is gone, with its children, when this returns."""
        ours, theirs = Pipe()
        results: list[T] = []
        self._control.send(timeout)
        with theirs:
            send_handle(self._control, theirs.fileno(), 0)
        try:
            with ours, suppress(EOFError, ConnectionError):
                results.append(converse(ours))
        finally:
            self._control.send(None)
            broken_limit, ending = self._control.recv()
        if broken_limit or not results:
            raise Died(broken_limit or ending)
        return results[0]

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """Time that the owner spends in here, during `run`, is not the job's."""
        began = time.monotonic()
        self._control.send(_LONG_ENOUGH)
        try:
            yield
        finally:
            self._control.send(time.monotonic() - began - _LONG_ENOUGH)


class _ForkServer:
    def __init__(self, rules: Rules, job: Job, control: Connection) -> None:
        self._rules = rules
        self._job = job
        self._control = control
        self._released = True
        self._confinement = Confinement(rules) if rules.confined else None
        if rules.confined:
            sitecustomize.keep_private()
            path = [str(Path(sitecustomize.__file__).parent), os.environ.get("PYTHONPATH")]
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, path))
        self._temporary = Path(tempfile.gettempdir()).resolve()
        if sys.platform == "linux":  # orphans become our children, so none can slip away
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def serve(self) -> None:
        while True:
            order = self._control.recv()
            if isinstance(order, Access) and self._confinement:
                self._confinement.grant(order)
                continue
            if isinstance(order, list):
                for module in order:
                    with suppress(Exception):
                        importlib.import_module(module)
                gc.freeze()  # or each child's first collection copies every page
                self._control.send(None)
                continue
            self._released = False
            with tempfile.TemporaryDirectory(
                prefix="evo-", dir=self._temporary, ignore_cleanup_errors=True
            ) as scratch:
                ending = self._supervise(recv_handle(self._control), order, Path(scratch))
            while not self._released:
                self._extension()
            self._control.send(ending)

    def _extension(self) -> float:
        """The owner's next word on a job: seconds to add to its limit, or None once it is done."""
        seconds = None
        with suppress(EOFError, ConnectionError):  # an owner that has died is done with it too
            seconds = self._control.recv()
        self._released = seconds is None
        return seconds or 0

    def _supervise(self, channel: int, timeout: float, scratch: Path) -> tuple[str | None, str]:
        """Run one job to its end. Returns any limit that it broke, and how it ended."""
        if self._confinement:
            try:
                self._confinement.prepare()
            except OSError as error:
                os.close(channel)
                return f"{UNCONFINABLE}: {error}", ""
        output, sink = os.pipe()
        handover, childs_end = Pipe()
        if (child := os.fork()) == 0:
            self._become_job(channel, sink, childs_end, scratch)
        os.close(channel)
        childs_end.close()
        printed, stopped = bytearray(), None
        try:
            with handover, ExitStack() as stack:
                brokers = []
                if self._confinement:
                    writable = [scratch, *self._confinement.writable]
                    brokers.append(Broker(recv_handle(handover), writable))
                    stack.callback(brokers[0].close)
                stopped = self._watch(child, timeout, scratch, [output, *brokers], printed)
        except EOFError:
            stopped = f"{UNCONFINABLE}: {os.read(output, KEPT_OUTPUT).decode().strip()}"
        finally:
            code, peak = _end_all(child)
            os.close(output)
            os.close(sink)
        # A check every so often can miss a brief peak, and the outcome must not depend on that.
        return stopped or memory_breach(self._rules, peak), _describe(code, printed)

    def _watch(
        self, child: int, timeout: float, scratch: Path, sources: list[Any], printed: bytearray
    ) -> str | None:
        """Until the job ends or the owner is done with it, or else it breaks the limit returned."""
        checked = time.monotonic()
        deadline = checked + timeout
        while True:
            ready = select.select([self._control, *sources], [], [], TICK)[0]
            for source in ready:
                if isinstance(source, Broker):
                    source.answer()
                elif isinstance(source, int):
                    printed[:] = (printed + os.read(source, 1 << 16))[-KEPT_OUTPUT:]
            if self._control in ready:
                deadline += self._extension()
            if self._released:
                return None
            if (now := time.monotonic()) - checked >= TICK:
                checked = now
                if os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    return None
                if now > deadline:
                    return f"it ran over {timeout:g} s (sandbox.timeout)"
                if limit := breach(self._rules, scratch):
                    return limit

    def _become_job(self, channel: int, sink: int, handover: Connection, scratch: Path) -> NoReturn:
        rules = self._rules
        try:
            os.setsid()
            os.dup2(sink, 1)
            os.dup2(sink, 2)
            os.environ["TMPDIR"] = os.environ["HOME"] = tempfile.tempdir = str(scratch)
            # No rlimit on memory: it would count what threads and drivers map and never touch.
            limits = {resource.RLIMIT_FSIZE: rules.disk, resource.RLIMIT_CORE: 0}
            for limit, most in limits.items():
                with suppress(ValueError):  # the system's own limit is lower
                    resource.setrlimit(limit, (most, most))
            if self._confinement:
                send_handle(handover, self._confinement.enter(scratch), 0)
            _close_all_but(channel)
            self._job(Connection(channel))
        except BaseException as error:
            os.write(2, f"{error!r}\n".encode())
        finally:
            os._exit(1)


def _end_all(child: int) -> tuple[int, int]:
    """Kill and reap every descendant. Returns the child's exit code, and its most memory."""
    _kill(child)
    _, status, usage = os.wait4(child, 0)
    with suppress(ChildProcessError):
        while True:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # raises if none is left
            # The dead count too: their groups hold whatever they forked before they went.
            for process in psutil.Process().children(recursive=True):
                _kill(process.pid)
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    return os.waitstatus_to_exitcode(status), usage.ru_maxrss * _RSS_UNIT


def _kill(descendant: int) -> None:
    with suppress(OSError):
        if (group := os.getpgid(descendant)) != os.getpgrp():
            os.killpg(group, signal.SIGKILL)
    with suppress(OSError):
        os.kill(descendant, signal.SIGKILL)


def _describe(code: int, printed: bytearray) -> str:
    how = f"it exited with code {code}" if code >= 0 else f"it died: {signal.strsignal(-code)}"
    text = "[...]" * (len(printed) == KEPT_OUTPUT) + printed.decode(errors="replace").strip()
    return f"{how}, after printing:\n{text}" if text else how


def _close_all_but(kept: int) -> None:
    # Not os.closerange: some builds of Python would try every possible descriptor.
    for descriptor in {int(entry.name) for entry in os.scandir("/dev/fd")} - {0, 1, 2, kept}:
        with suppress(OSError):
            os.close(descriptor)
