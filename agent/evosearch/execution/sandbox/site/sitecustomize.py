"""Lets `multiprocessing` and joblib work without /dev/shm, which all of a user's processes share.

Named semaphores and shared memory become files in the scratch folder. Each Python that a candidate
starts runs this file, which is first on its PYTHONPATH, so it imports nothing from evo.
"""

import _multiprocessing
import _posixshmem
import ctypes
import mmap
import multiprocessing.context
import multiprocessing.heap
import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from typing import Any

_NAMED: Any = _multiprocessing.SemLock
_pages: Any = []  # they must outlive their semaphores


def _file(name: str) -> str:
    return f"{os.environ['HOME']}/.shm-{name.lstrip('/')}"


def _open(name: str, flags: int, mode: int = 0o600) -> int:
    return os.open(_file(name), flags, mode)


def _unlink(name: str) -> None:
    os.unlink(_file(name))  # noqa: PTH108  (pathlib is slow to import)


def _mapped(descriptor: int) -> int:
    """The address of a page of the file, which is then closed."""
    os.ftruncate(descriptor, mmap.PAGESIZE)
    _pages.append(page := mmap.mmap(descriptor, mmap.PAGESIZE))
    os.close(descriptor)
    return ctypes.addressof(ctypes.c_char.from_buffer(page))


class _Semaphore:
    """CPython's own, on our memory. It has the name by which another process finds that."""

    SEM_VALUE_MAX = _NAMED.SEM_VALUE_MAX

    def __init__(self, kind: int, value: int, most: int, name: str, unlink: bool) -> None:
        address = _mapped(_open(name, os.O_CREAT | os.O_EXCL | os.O_RDWR))
        ctypes.CDLL(None).sem_init(ctypes.c_void_p(address), 1, value)
        self._lock, self.name = _NAMED._rebuild(address, kind, most, None), None if unlink else name
        if unlink:
            _unlink(name)

    @classmethod
    def _rebuild(cls, handle: int, kind: int, most: int, name: Any) -> Any:
        semaphore = cls.__new__(cls)
        address = _mapped(_open(name, os.O_RDWR)) if name else handle
        semaphore._lock, semaphore.name = _NAMED._rebuild(address, kind, most, None), name
        return semaphore

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lock, name)


def keep_private() -> None:
    contexts: Any = multiprocessing.context
    contexts._default_context._default_context = multiprocessing.get_context("fork")
    multiprocessing.heap.Arena._dir_candidates = []  # type: ignore[attr-defined]
    vars(_multiprocessing).update(SemLock=_Semaphore, sem_unlink=_unlink)
    vars(_posixshmem).update(shm_open=_open, shm_unlink=_unlink)


if __name__ == "sitecustomize":
    keep_private()
    _others = [folder for folder in sys.path if folder != __file__.rpartition("/")[0]]
    if (_shadowed := PathFinder.find_spec(__name__, _others)) and _shadowed.loader:
        _shadowed.loader.exec_module(module_from_spec(_shadowed))
