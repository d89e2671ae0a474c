"""Allows or refuses the system calls that name a path or a process, which seccomp cannot read."""

import ctypes
import errno
import fcntl
import os
import re
import select
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

CHMODS = ("chmod", "fchmod", "fchmodat")  # compilers need these, inside the scratch folder
TIMES = "utimensat"  # does nothing, but `touch` needs to hear that a file is missing
GROUPS = ("setsid", "setpgid")  # allowed until the broker closes, which then pins every group
SIGNALS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
# With a GPU, whose driver names its threads through /proc. Each with the place of its path.
OPENS = {"open": 0, "openat": 1}
_THREAD_NAME = re.compile(r"/proc/(thread-self|(self|\d+)(/task/\d+)?)/comm")

# From seccomp_unotify(2).
_RECEIVE, _SEND, _ADD_FD, _CONTINUE = 0xC0502100, 0xC0182101, 0x40182103, 1
_NOTICE = struct.Struct("=QIIiIQ6Q")
_ANSWER = struct.Struct("=QqiI")
_NEW_FD = struct.Struct("=QIIII")
_AT_FDCWD = -100


class Broker:
    def __init__(self, listener: int, writable: Sequence[Path]) -> None:
        self._listener = listener
        self._writable = writable

    def fileno(self) -> int:
        return self._listener

    def answer(self) -> None:
        import pyseccomp

        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        if not any(events & select.POLLIN for _, events in waiting.poll(0)):
            return  # it hung up
        with suppress(FileNotFoundError):  # the caller has died since
            fcntl.ioctl(self._listener, _RECEIVE, notice := bytearray(_NOTICE.size))
            ticket, caller, _, number, arch, _, *arguments = _NOTICE.unpack(notice)
            name = pyseccomp.resolve_syscall(arch, number).decode()
            value, error, flags = 0, 0, _CONTINUE
            try:
                if name in CHMODS:
                    self._chmod(caller, name, arguments)
                    flags = 0
                elif name == TIMES:
                    path = _string(caller, arguments[1])
                    os.close(_opened(caller, _signed(arguments[0]), path, os.O_NOFOLLOW))
                    flags = 0
                elif name in OPENS and _THREAD_NAME.fullmatch(
                    _string(caller, arguments[OPENS[name]])
                ):
                    value, flags = self._give_null_device(ticket), 0
                elif name in SIGNALS:
                    _check_signal(_signed(arguments[0]))
            except OSError as refusal:
                error, flags = -(refusal.errno or errno.EPERM), 0
            except OverflowError:
                error, flags = -errno.EFAULT, 0
            fcntl.ioctl(self._listener, _SEND, _ANSWER.pack(ticket, value, error, flags))

    def close(self) -> None:
        os.close(self._listener)

    def _give_null_device(self, ticket: int) -> int:
        """Landlock cannot grant a thread that does not exist yet, short of all of /proc."""
        with Path(os.devnull).open("r+b") as null:
            request = bytearray(_NEW_FD.pack(ticket, 0, null.fileno(), 0, os.O_CLOEXEC))
            return int(fcntl.ioctl(self._listener, _ADD_FD, request))

    def _chmod(self, caller: int, name: str, arguments: list[int]) -> None:
        """Done here, on the very file that was checked, so that the caller cannot swap it."""
        match name, arguments:
            case "chmod", [address, mode, *_]:
                fd, path = _AT_FDCWD, _string(caller, address)
            case "fchmodat", [fd, address, mode, *_]:
                fd, path = _signed(fd), _string(caller, address)
            case _, [fd, mode, *_]:
                fd, path = _signed(fd), ""
        target = _opened(caller, fd, path)
        try:
            handle = Path(f"/proc/self/fd/{target}")
            inside = any(handle.readlink().is_relative_to(folder) for folder in self._writable)
            if not inside or handle.is_char_device():
                raise OSError(errno.EACCES, "outside the writable paths")
            handle.chmod(mode & 0o777)
        finally:
            os.close(target)


def _opened(caller: int, fd: int, path: str, flags: int = 0) -> int:
    """A handle on what a path means to the caller."""
    base = Path(f"/proc/{caller}", "cwd" if fd == _AT_FDCWD else f"fd/{fd}")
    return os.open(base / path.replace("/proc/self/", f"/proc/{caller}/"), os.O_PATH | flags)


def _check_signal(target: int) -> None:
    """Only the job's own processes and groups can be signalled; 0 is the caller's group."""
    if target == 0:
        return
    with suppress(psutil.Error):
        if target != -1 and psutil.Process() in psutil.Process(abs(target)).parents():
            return
    raise OSError(errno.EPERM, "outside the sandbox")


def _string(process: int, address: int) -> str:
    if not address:
        return ""
    with Path(f"/proc/{process}/mem").open("rb", buffering=0) as memory:
        return os.fsdecode(os.pread(memory.fileno(), 4096, address).partition(b"\0")[0])


def _signed(argument: int) -> int:
    return ctypes.c_int(argument).value
