"""Describes the limits on a sandboxed process, and the paths that it may use."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, eq=False)
class Access:
    """All the paths that a confined process can reach, besides its scratch folder."""

    read: tuple[Path, ...]  # files, and folders with all that is in them
    list: tuple[Path, ...]  # folders whose names it can see
    write: tuple[Path, ...]


@dataclass(frozen=True)
class Rules:
    memory: int  # bytes, over all of its processes
    disk: int  # bytes in its scratch folder
    processes: int
    network: bool
    gpu: bool
    confined: bool
