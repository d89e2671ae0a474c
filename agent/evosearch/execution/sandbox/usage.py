"""Checks the memory, disk and processes that a job uses in total, which rlimits cannot do."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from evosearch.execution.sandbox.rules import Rules


def breach(rules: Rules, scratch: Path) -> str | None:
    """Which limit this process's descendants are over, if any."""
    processes = psutil.Process().children(recursive=True)
    if len(processes) > rules.processes:
        return f"it had over {rules.processes} processes (sandbox.processes)"
    if _disk(scratch, processes) > rules.disk:
        return f"it wrote over {rules.disk / 1e6:g} MB of files (sandbox.disk)"
    return memory_breach(rules, _memory(processes, rules.memory))


def memory_breach(rules: Rules, used: int) -> str | None:
    over = used > rules.memory
    return f"it used over {rules.memory / 1e6:g} MB of memory (sandbox.memory)" if over else None


def _memory(processes: list[psutil.Process], limit: int) -> int:
    resident = {}
    for process in processes:
        with suppress(psutil.Error):
            resident[process] = process.memory_info().rss
    if sum(resident.values()) > limit and sys.platform == "linux":
        for process in resident:  # slower, but counts the pages that forks share only once
            with suppress(psutil.Error):
                resident[process] = process.memory_full_info().pss
    return sum(resident.values())


def _disk(scratch: Path, processes: list[psutil.Process]) -> int:
    """The scratch folder, and files that are open but have no name."""
    used = {}
    for parent, folders, files in os.walk(scratch):
        for name in folders + files:
            with suppress(OSError):
                status = Path(parent, name).lstat()
                used[status.st_dev, status.st_ino] = max(status.st_blocks * 512, 4096)
    for process in processes:
        with suppress(OSError):
            for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
                if (status := descriptor.stat()).st_nlink == 0:
                    used[status.st_dev, status.st_ino] = status.st_blocks * 512
    return sum(used.values())
