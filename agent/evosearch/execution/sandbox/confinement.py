"""Confines a process for good: files through Landlock, and the rest through seccomp."""

import ctypes
import struct
import sys
from contextlib import suppress
from pathlib import Path

import landlockpy
from landlockpy import AccessFS, AccessNet, Ruleset, Scope

from evosearch.execution.sandbox.rules import Access, Rules

Grant = tuple[str, AccessFS]

LEAST_ABI = 3  # Linux 6.2; before it, Landlock cannot stop a file being truncated

_READ_FILE = AccessFS.READ_FILE | AccessFS.EXECUTE
_READ_FOLDER = _READ_FILE | AccessFS.READ_DIR
_WRITE_FILE = _READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE | AccessFS.IOCTL_DEV
_WRITE_FOLDER = ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK)
_CAPABILITY_VERSION_3 = 0x20080522
_JOBS_PER_RULESET = 64


def obstacle() -> str | None:
    """Why this system cannot confine a process, if it cannot."""
    if sys.platform != "linux":
        return "confinement needs Linux"
    with suppress(OSError):
        if landlockpy.abi_version() >= LEAST_ABI:
            try:
                import pyseccomp  # noqa: F401
            except RuntimeError:
                return "confinement needs the libseccomp library, such as Debian's libseccomp2"
            return None
    return "confinement needs Linux 6.2 or later, with Landlock enabled"


class Confinement:
    """Prepared once in the fork server, so that each child has little left to do."""

    def __init__(self, rules: Rules) -> None:
        from evosearch.execution.sandbox.syscalls import Filter

        abi = landlockpy.abi_version()
        self._scopes = landlockpy.scope_for_abi(abi)
        self._filter = Filter(
            rules,
            signals_scoped=Scope.SIGNAL in self._scopes,
            sockets_scoped=AccessFS.RESOLVE_UNIX in landlockpy.fs_for_abi(abi),
        )
        self._capset = ctypes.CDLL(None, use_errno=True).capset
        self._ruleset: Ruleset | None = None
        self.grant(Access((), (), ()))

    def grant(self, access: Access) -> None:
        """For the jobs from now on."""
        self.writable = access.write
        self._shared: list[Grant] = [
            *((str(p), AccessFS.READ_DIR) for p in access.list if p.is_dir()),
            *((str(p), _READ_FOLDER if p.is_dir() else _READ_FILE) for p in access.read),
        ]
        self._grants: list[Grant] = [  # made for each job, as a user's file may be replaced
            *((str(p), _WRITE_FOLDER if p.is_dir() else _WRITE_FILE) for p in access.write),
            ("/proc/self", _READ_FOLDER),
        ]
        self._jobs = 0

    def prepare(self) -> None:
        """Call before each fork. Jobs share the rules for reading, and each adds its own scratch
        folder and /proc entry, which are gone before the next.
        """
        if self._jobs % _JOBS_PER_RULESET == 0:
            if self._ruleset:
                self._ruleset.close()
            self._ruleset = Ruleset(handled_net=AccessNet.NONE, scoped=self._scopes)
            _allow(self._ruleset, self._shared)
        self._jobs += 1

    def enter(self, scratch: Path) -> int:
        """Confine this process. Returns the descriptor on which its broker must listen."""
        assert self._ruleset
        with self._ruleset as ruleset:
            _allow(ruleset, [*self._grants, (str(scratch), _WRITE_FOLDER)])
            ruleset.restrict()
        # Without its capabilities root cannot lift a limit, mount, or read another user's files.
        header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0))
        if self._capset(header, bytes(24)):
            raise OSError(ctypes.get_errno(), "cannot drop capabilities")
        return self._filter.load()


def _allow(ruleset: Ruleset, grants: list[Grant]) -> None:
    for path, rights in grants:
        with suppress(FileNotFoundError, PermissionError):
            ruleset.allow_path(path, rights)
