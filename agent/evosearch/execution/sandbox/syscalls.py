"""Builds the seccomp filter, which blocks the escapes that Landlock does not cover."""

import ctypes
import errno
import os
import socket
import struct
import tempfile
from collections.abc import Iterator

import pyseccomp as seccomp
from pyseccomp import EQ, ERRNO, MASKED_EQ, NE, NOTIFY, Arg

from evosearch.execution.sandbox.broker import CHMODS, GROUPS, OPENS, SIGNALS, TIMES
from evosearch.execution.sandbox.rules import Rules

Rule = tuple[int, str | int, *tuple[Arg, ...]]

_REFUSED = {
    # Kernel objects that outlive a process or hold the user's secrets, and ways around a filter.
    errno.EPERM: """
        shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open
        mq_unlink keyctl add_key request_key io_uring_setup unshare setns bpf perf_event_open
        userfaultfd syslog chown lchown fchown fchownat ioprio_set sched_setattr
    """,
    # Landlock does not guard metadata. Copying a file tolerates these answers.
    errno.ENOTSUP: "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr",
    0: "utime utimes futimesat",
}
_NEWER = (452, 463, 466, 469)  # fchmodat2, setxattrat, removexattrat, file_setattr
_OWN_PROCESS_ONLY = ("prlimit64", "sched_setaffinity", "sched_setscheduler", "sched_setparam")
_INT = 0xFFFFFFFF  # the kernel ignores an int argument's upper half, so the filter must too
_F_SETOWN, _F_SETOWN_EX, _FIOSETOWN, _SIOCSPGRP = 8, 15, 0x8901, 0x8902
_SET_MODE_FILTER, _NEW_LISTENER = 1, 8


class Filter:
    """Compiled once. What depends on a path or a process goes to the broker."""

    def __init__(self, limits: Rules, signals_scoped: bool, sockets_scoped: bool) -> None:
        rules = [
            *_always(),
            *_sockets(limits, sockets_scoped),
            *(_opens_for_writing() if limits.gpu else []),
            *([] if signals_scoped else _signals()),
        ]
        compiler = seccomp.SyscallFilter(seccomp.ALLOW)
        for rule in rules:
            compiler.add_rule(*rule)
        with tempfile.TemporaryFile(buffering=0) as file:
            compiler.export_bpf(file)
            file.seek(0)
            code = file.read()
        self._code = ctypes.create_string_buffer(code)
        self._program = struct.pack("HP", len(code) // 8, ctypes.addressof(self._code))
        self._number = seccomp.resolve_syscall(seccomp.Arch.NATIVE, "seccomp")
        self._syscall = ctypes.CDLL(None, use_errno=True).syscall

    def load(self) -> int:
        listener: int = self._syscall(self._number, _SET_MODE_FILTER, _NEW_LISTENER, self._program)
        if listener < 0:
            raise OSError(f"cannot load a seccomp filter: {os.strerror(ctypes.get_errno())}")
        return listener


def _always() -> Iterator[Rule]:
    for code, names in _REFUSED.items():
        yield from ((ERRNO(code), name) for name in names.split())
    yield from ((ERRNO(errno.ENOSYS), number) for number in _NEWER)
    yield from ((ERRNO(errno.EPERM), name, Arg(0, NE, 0)) for name in _OWN_PROCESS_ONLY)
    yield from ((ERRNO(errno.EPERM), "setpriority", Arg(n, NE, 0)) for n in (0, 1))
    yield from ((NOTIFY, name) for name in (*CHMODS, *GROUPS, TIMES))


def _sockets(limits: Rules, scoped: bool) -> Iterator[Rule]:
    """A Unix socket can reach any service on the machine, unless Landlock scopes its paths."""
    allowed = [socket.AF_UNIX] * (scoped or limits.gpu) + [
        socket.AF_INET,
        socket.AF_INET6,
    ] * limits.network
    last = max(allowed, default=0)
    down = ERRNO(errno.ENETDOWN)
    yield down, "socket", Arg(0, seccomp.GT, last)
    yield from ((down, "socket", Arg(0, EQ, n)) for n in range(last + 1) if n not in allowed)
    yield down, "socketpair", Arg(0, NE, socket.AF_UNIX)
    if not scoped:  # a datagram pair can send to any path
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
            yield down, "socketpair", Arg(1, MASKED_EQ, 0xF, kind)
    if limits.gpu and not scoped:  # CUDA's driver needs a SOCK_SEQPACKET one, as few services are
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM, socket.SOCK_RAW):
            yield down, "socket", Arg(0, EQ, socket.AF_UNIX), Arg(1, MASKED_EQ, 0xF, kind)


def _opens_for_writing() -> Iterator[Rule]:
    for name, path_at in OPENS.items():
        for mode in (os.O_WRONLY, os.O_RDWR):
            yield NOTIFY, name, Arg(path_at + 1, MASKED_EQ, os.O_ACCMODE, mode)


def _signals() -> Iterator[Rule]:
    """What Landlock does itself from Linux 6.12."""
    yield from ((NOTIFY, name) for name in SIGNALS)
    yield ERRNO(errno.ENOSYS), "pidfd_send_signal"
    owners = [
        ("fcntl", _F_SETOWN),
        ("fcntl", _F_SETOWN_EX),
        ("ioctl", _FIOSETOWN),
        ("ioctl", _SIOCSPGRP),
    ]
    yield from ((ERRNO(errno.EPERM), name, Arg(1, MASKED_EQ, _INT, n)) for name, n in owners)
