"""Lets `multiprocessing` work without /dev/shm, which every process of the user shares."""

import _multiprocessing
import ctypes
import mmap
import multiprocessing.context
import multiprocessing.heap
import multiprocessing.synchronize
from typing import Any

_Named: Any = _multiprocessing.SemLock
_pages: list[mmap.mmap] = []  # they must outlive their semaphores


class _Anonymous:
    """A semaphore in memory that forks share, in place of a named one."""

    _rebuild = _Named._rebuild

    def __new__(cls, kind: int, value: int, most: int, name: str, unlink: bool) -> Any:
        if not unlink:  # a spawned process will look for it by name
            try:
                return _Named(kind, value, most, name, unlink)
            except PermissionError as error:
                raise PermissionError(error.errno, error.strerror, "/dev/shm") from None
        _pages.append(page := mmap.mmap(-1, mmap.PAGESIZE))
        address = ctypes.addressof(ctypes.c_char.from_buffer(page))
        ctypes.CDLL(None).sem_init(ctypes.c_void_p(address), 1, value)
        return _Named._rebuild(address, kind, most, None)


def keep_private() -> None:
    contexts: Any = multiprocessing.context
    contexts._default_context._default_context = multiprocessing.get_context("fork")
    multiprocessing.heap.Arena._dir_candidates = []  # type: ignore[attr-defined]
    _multiprocessing.SemLock = _Anonymous
