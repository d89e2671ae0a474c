"""Copies the task's folder, and puts the candidate in the original program's place.

Tests and build tools find a program by its own path, so they run there. Small files are copied,
since Python and make would follow a link back to the original's folder. The rest are linked.
"""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

MAX_COPIED = 500  # files and folders, the shallowest first
MAX_BYTES = 256 << 10  # in a file that is copied


def under(root: Path, path: Path) -> Path:
    return root / path.relative_to(path.anchor)


def lay_over(root: Path, files: dict[Path, str], home: Path, linked: Collection[Path]) -> None:
    """Each path lies under `root`. `linked` are the paths that the task grants."""
    folders = list(dict.fromkeys([home, *(file.parent for file in files)]))
    for folder in folders:
        under(root, folder).mkdir(parents=True, exist_ok=True)
    room = MAX_COPIED
    for folder in folders:  # which grows
        for path in _listing(folder):
            if (copy := under(root, path)).is_dir():
                folders += [path] * (path not in folders)
            elif path.info.is_symlink():
                target = path.resolve()
                copy.symlink_to(under(root, target) if target.is_relative_to(home) else target)
            elif path not in files:
                room -= 1
                if room < 0 or path in linked or not _copied(path, copy):
                    copy.symlink_to(path)
                elif path.info.is_dir():
                    folders.append(path)
    for path in linked:
        with suppress(OSError):  # it is there already
            under(root, path).parent.mkdir(parents=True, exist_ok=True)
            under(root, path).symlink_to(path)
    (mark := root / "copied").touch()
    for path, text in files.items():
        write(copy := under(root, path), text)
        while copy.stat().st_mtime_ns <= mark.stat().st_mtime_ns:  # or make would keep old output
            copy.unlink()
            write(copy, text)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def _listing(folder: Path) -> Iterable[Path]:
    with suppress(OSError):
        return sorted(path for path in folder.iterdir() if path.name != "__pycache__")
    return ()


def _copied(path: Path, copy: Path) -> bool:
    """A folder is only made."""
    with suppress(OSError):
        if path.info.is_dir() and not (path.name.startswith(".") or (path / "pyvenv.cfg").exists()):
            copy.mkdir()
            return True
        if path.info.is_file() and (status := path.stat()).st_size <= MAX_BYTES:
            content = path.read_bytes()
            with os.fdopen(os.open(copy, os.O_WRONLY | os.O_CREAT, status.st_mode), "wb") as file:
                return file.write(content) == len(content)
    return False
