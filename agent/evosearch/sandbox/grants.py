"""Which paths a candidate can read. Landlock only allows, so a hidden path is granted around."""

import os
import site
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from evosearch.sandbox.rules import Access

PYTHON_FOLDERS = {Path(sys.prefix), Path(sys.base_prefix), Path(site.getusersitepackages())}

# Not all of /etc and /proc: they hold credentials, and other processes' command lines.
_SYSTEM = """
    usr bin sbin lib lib32 lib64 nix/store dev/random dev/urandom
    etc/ld.so.* etc/alternatives etc/localtime etc/passwd etc/group etc/nsswitch.conf
    etc/mime.types etc/os-release etc/python3* etc/java* etc/fonts etc/ssl/openssl.cnf
    proc/cpuinfo proc/meminfo proc/stat sys/devices/system/cpu sys/devices/system/node
"""
_NETWORK = "etc/hosts etc/host.conf etc/resolv.conf etc/services etc/ssl/certs etc/pki/ca-trust"
_DEVICES = "dev/null dev/zero"
_GPU_READ, _GPU_WRITE = "proc sys", "dev/nvidia* dev/dri dev/kfd"


def access(
    folders: Iterable[Path],
    private: Iterable[Path],
    secret: Callable[[Path], bool],
    read: Iterable[Path],
    write: Iterable[Path],
    network: bool,
    gpu: bool,
) -> Access:
    """The interpreter, the system, the task's `folders` and what the task grants.

    `private` paths are never readable. Nor is what is `secret` inside a folder, unless
    `read` names it.
    """
    system = _existing(_SYSTEM, _NETWORK * network, _GPU_READ * gpu) | _resolved(PYTHON_FOLDERS)
    folders = {folder for folder in _resolved(folders) if folder not in system}
    own = set(filter(is_dedicated, folders))
    private = _resolved(private)
    private |= _resolved(path.parent / "__pycache__" for path in private)
    read = {path for path in _resolved(read) if not within(path, private)}
    searched = own | {path for path in read if not within(path, [Path("/proc"), Path("/sys")])}
    hidden = private | ({path for folder in searched for path in _find(folder, secret)} - read)
    # Projects do get put under system folders, as in /usr/src/app.
    personal = hidden | _shared() | own | {Path.cwd()}
    readable = [
        *(p for root in system for p in _around(root, [x for x in personal if x != root])),
        *(p for root in own | read for p in _around(root, hidden)),
    ]
    writable = _existing(_DEVICES, _GPU_WRITE * gpu) | _resolved(write)
    return Access(tuple(readable), tuple(own | read), tuple(writable), network)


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


def _find(folder: Path, secret: Callable[[Path], bool]) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        found = {name for name in folders + files if secret(Path(parent, name))}
        folders[:] = [name for name in folders if name not in found]
        yield from (Path(parent, name) for name in found)


def _existing(*patterns: str) -> set[Path]:
    return _resolved(p for pattern in " ".join(patterns).split() for p in Path("/").glob(pattern))


def _resolved(paths: Iterable[str | Path]) -> set[Path]:
    return {Path(path).resolve() for path in paths if path and Path(path).exists()}


def within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
