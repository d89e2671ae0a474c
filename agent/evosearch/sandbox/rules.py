"""What a sandboxed process may use."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    memory: int  # bytes, over all of its processes
    disk: int  # bytes in its scratch folder
    processes: int
