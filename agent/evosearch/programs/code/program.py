"""Loads the starting program, with its files, their languages and its evolve blocks."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from evosearch.errors import TaskError
from evosearch.execution.setup import folder_of
from evosearch.programs.code.blocks import Block
from evosearch.programs.code.languages import Language
from evosearch.programs.code.source import Files, Frame, Genome, read_program


class Program:
    def __init__(self, paths: Sequence[Path]) -> None:
        """With no paths, the program is an empty Python file."""
        root = folder_of(paths) or ""
        files = {str(path.relative_to(root)): read_program(path) for path in paths}
        files = files or {"program.py": ""}
        self.names = list(files)
        self.start = files
        self.languages = {name: Language.of(Path(name)) for name in files}
        self.blocks = [Block(name, n, files, self.languages[name]) for name, n in _blocks(files)]

    def identity(self, genome: Genome) -> str:
        files = self.files(genome).items()
        canonical = "\0".join(self.languages[name].canonical(text) for name, text in files)
        return hashlib.sha256(canonical.encode()).hexdigest()[:32]

    def files(self, genome: Genome) -> Files:
        return {self.names[0]: genome} if isinstance(genome, str) else genome

    def genome(self, files: Files) -> Genome:
        return files if len(files) > 1 else files[self.names[0]]

    def alternative(self, path: Path) -> Genome:
        """Another start: a file for the main one, or a folder that holds any of the files."""
        files = self.start
        given = {name: path / name for name in files} if path.is_dir() else {self.names[0]: path}
        found = {name: read_program(file) for name, file in given.items() if file.is_file()}
        if not found:
            raise TaskError(f"{path} holds none of the program's files: {', '.join(files)}")
        if _blocks(files | found) != _blocks(files):
            raise TaskError(f"{path} must have as many evolve blocks as the program has")
        return self.genome(files | found)


def _blocks(files: Files) -> list[tuple[str, int]]:
    """Each block's file, and its number there."""
    return [(name, n) for name, text in files.items() for n in range(len(Frame.all(text)))]
