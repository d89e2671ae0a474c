"""Lists the paths that a candidate may read.

Landlock can only allow paths. To hide one, we allow each of its neighbours and not its folder.
"""

import os
import site
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from evosearch.execution.sandbox.rules import Access, Rules

PYTHON_FOLDERS = {Path(sys.prefix), Path(sys.base_prefix), Path(site.getusersitepackages())}

# Not all of /etc and /proc: they hold credentials, and other processes' command lines.
_SYSTEM = """
    usr bin sbin lib lib32 lib64 nix/store dev/random dev/urandom
    etc/ld.so.* etc/alternatives etc/localtime etc/passwd etc/group etc/nsswitch.conf
    etc/mime.types etc/os-release etc/python3* etc/java* etc/fonts etc/ssl/openssl.cnf
    proc/cpuinfo proc/meminfo proc/stat sys/devices/system/cpu sys/devices/system/node
    sys/fs/cgroup/cpu.max sys/fs/cgroup/cpu/cpu.cfs_*
"""
_NETWORK = "etc/hosts etc/host.conf etc/resolv.conf etc/services etc/ssl/certs etc/pki/ca-trust"
_DEVICES = "dev/null dev/zero"
_GPU_READ, _GPU_WRITE = "proc sys", "dev/nvidia* dev/dri dev/dxg dev/kfd"
FILE_BY_FILE = 256  # a task's folder with more files, and no secret, is granted whole


class Grants:
    """The interpreter, the system, the task's folders and what the task grants, kept up to date.

    A task's folder is granted file by file, so that a secret made later is never readable.
    """

    def __init__(
        self,
        folders: Iterable[Path],
        libraries: Iterable[Path],
        named: Iterable[Path],
        private: Iterable[Path],
        is_secret: Callable[[Path], bool],
        write: Iterable[Path],
        rules: Rules,
    ) -> None:
        """`private` paths are never readable. Nor is a secret in a folder, unless it is `named`."""
        system = _existing(_SYSTEM, _NETWORK * rules.network, _GPU_READ * rules.gpu)
        self._system = system | _resolved(PYTHON_FOLDERS)
        self._own, libraries = (
            set(filter(is_dedicated, _resolved(paths) - self._system))
            for paths in (folders, libraries)
        )
        self._private = _resolved(private)
        self._named = {path for path in _resolved(named) if not within(path, self._private)}
        self._roots = self._own | libraries | self._named
        self._is_secret = is_secret
        self._writable = _existing(_DEVICES, _GPU_WRITE * rules.gpu) | _resolved(write)
        self._access = self._scan()

    def current(self) -> Access:
        """The same object for as long as nothing that it depends on has changed."""
        for path, then in self._stamps.items():
            if (now := stamp(path)) != then:
                if not path.is_file() or self._is_secret(path):
                    self._access = self._scan()
                    break
                self._stamps[path] = now
        return self._access

    def _scan(self) -> Access:
        self._stamps: dict[Path, int | None] = {}
        self._hidden = set(self._private)
        readable = [path for root in self._roots for path in self._cover(root)[0]]
        self._stamps |= {p: stamp(p) for p in readable if within(p, self._own) and p.is_file()}
        # Projects do get put under system folders, as in /usr/src/app.
        personal = self._hidden | _shared() | self._own | {Path.cwd()}
        for root in self._system:
            readable += _around(root, personal - {root})
        return Access(tuple(readable), tuple(self._roots), tuple(self._writable))

    def _cover(self, path: Path) -> tuple[list[Path], bool]:
        """The paths to grant for it, and whether they leave nothing out. Links are not followed."""
        if path in self._private or (path not in self._roots and self._is_secret(path)):
            self._hidden.add(path)
            return [], False
        if path in self._system:
            return [], True
        if not path.is_dir() or path in self._writable or path.parts[1:2] in (("proc",), ("sys",)):
            return [path], True
        if path in self._roots or within(path, self._own):  # a toolchain has too many to watch
            self._stamps[path] = stamp(path)
        children = []
        with suppress(OSError):
            children = [child for child in path.iterdir() if not child.info.is_symlink()]
        covers = {child: self._cover(child) for child in children}
        if any(c in self._private or (c in self._hidden and c.suffix == ".py") for c in children):
            covers[path / "__pycache__"] = [], False  # bytecode holds all that its source does
        paths = [part for parts, _ in covers.values() for part in parts]
        whole = all(whole for _, whole in covers.values())
        few = len(paths) <= FILE_BY_FILE and within(path, self._own)
        return [path] if whole and not few else paths, whole


def is_dedicated(folder: Path) -> bool:
    """A folder that holds everything is not a task's own."""
    return not any(shared.is_relative_to(folder) for shared in _shared())


def _shared() -> set[Path]:
    return {Path.home().resolve(), Path(tempfile.gettempdir()).resolve(), Path("/tmp").resolve()}


def _around(root: Path, hidden: Collection[Path]) -> Iterator[Path]:
    """The fewest paths that cover `root` but not `hidden`. Links are not followed out."""
    inside = {path for path in hidden if path.is_relative_to(root)}
    if not inside:
        yield root
    elif root not in inside and os.access(root, os.R_OK):
        for child in root.iterdir():
            if not child.is_symlink():
                yield from _around(child, inside)


def stamp(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_ctime_ns
    return None


def _existing(*patterns: str) -> set[Path]:
    return _resolved(p for pattern in " ".join(patterns).split() for p in Path("/").glob(pattern))


def _resolved(paths: Iterable[str | Path]) -> set[Path]:
    return {Path(path).resolve() for path in paths if path and Path(path).exists()}


def within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
