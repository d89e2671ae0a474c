"""What a sandboxed process may use."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Access:
    """All that a confined process can reach, besides its scratch folder."""

    read: tuple[Path, ...]  # files, and folders with all that is in them
    list: tuple[Path, ...]  # folders whose names it can see
    write: tuple[Path, ...]
    network: bool


@dataclass(frozen=True)
class Rules:
    memory: int  # bytes, over all of its processes
    disk: int  # bytes in its scratch folder
    processes: int
    gpu: bool
    access: Access | None  # None leaves it unconfined
