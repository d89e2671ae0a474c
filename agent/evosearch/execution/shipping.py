"""Packs a task's files for Ray's workers, where each keeps its path under a new root folder."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from evosearch.errors import TaskError
from evosearch.execution.overlay import under
from evosearch.execution.sandbox.grants import PYTHON_FOLDERS, is_dedicated, within
from evosearch.execution.secrets import Secrets
from evosearch.execution.setup import Setup

MAX_BYTES = 400 * 10**6  # Ray takes 500 MiB

Skeleton = dict[Path, Path | None]  # what an archive loses: folders, and links with their targets


def pack(setup: Setup, secrets: Secrets, root: Path) -> Skeleton:
    """Its folders, less what no candidate may read, and the files that it names."""

    def ships(path: Path) -> bool:
        junk = path in PYTHON_FOLDERS or path.name == "__pycache__"
        granted = path in setup.read or path in setup.write
        return not junk and (granted or within(path, setup.private) or not secrets.is_secret(path))

    paths = {setup.home, *setup.code, *setup.private, *filter(None, [setup.draw])}
    for top in {*filter(is_dedicated, setup.folders), *setup.private}:
        for parent, folders, names in os.walk(top):
            folders[:] = [name for name in folders if ships(Path(parent, name))]
            paths |= {path for name in folders + names if ships(path := Path(parent, name))}
    # A copy through a link would make a secret readable under another name.
    links = {path: path.resolve() for path in paths if path.is_symlink()}
    files = {path for path in paths - links.keys() if path.is_file()}
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise TaskError(
            f"{setup.home} holds over {MAX_BYTES // 10**6} MB, too much to send to Ray's workers: "
            "put large files elsewhere, at the same path on each, and name them in sandbox.read"
        )
    for file in files:
        under(root, file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, under(root, file))
    return dict.fromkeys(filter(Path.is_dir, paths)) | links


def unpacked(setup: Setup, skeleton: Skeleton, root: Path) -> Setup:
    """The task as it lies under `root`. A path that was not sent stays as it is."""

    def moved(path: Path) -> Path:
        return under(root, path) if under(root, path).exists() else path

    def granted(paths: list[Path]) -> list[Path]:
        return [place for path in paths for place in {path, moved(path)} if place.exists()]

    for path, target in sorted(skeleton.items(), key=lambda entry: entry[1] is not None):
        with suppress(FileExistsError):  # a node's workers share the root
            if target is None:
                under(root, path).mkdir(parents=True)
            else:
                under(root, path).symlink_to(moved(target))
    return setup._replace(
        home=under(root, setup.home),
        program=list(map(moved, setup.program)),
        private=[*setup.private, *map(moved, setup.private)],
        evaluator=setup.evaluator and moved(setup.evaluator),
        draw=setup.draw and moved(setup.draw),
        read=granted(setup.read),
        write=granted(setup.write),
    )
