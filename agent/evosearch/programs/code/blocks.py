"""Reads and replaces one evolve block, the part of a program that is allowed to change."""

from evosearch.errors import Unusable
from evosearch.programs.code.continuations import Formula
from evosearch.programs.code.languages import Language, Python
from evosearch.programs.code.source import MARKER, MAX_PROGRAM, Files, Frame


class Block:
    def __init__(self, file: str, number: int, start: Files, language: Language) -> None:
        self.file = file
        self.number = number
        self.language = language
        self.is_python = isinstance(language, Python)
        self.fence = f"```{language.tags[0]}\n"
        self.start = self.code(start)
        self.outline = language.outline(self.start)
        self.lone_function = language.opening(self.start)
        # An indented block is the inside of something, and has no interface of its own.
        self.is_top_level = not self.frame(start).indent
        self.interface = language.names(self.start) if self.is_top_level else set()

    def frame(self, files: Files) -> Frame:
        return Frame.all(files[self.file])[self.number]

    def code(self, files: Files) -> str:
        return self.frame(files).block(files[self.file])

    def formula(self, files: Files) -> Formula | None:
        code = self.code(files)
        return Formula.of(code) if self.is_python and "```" not in code else None

    def fault(self, code: str) -> str | None:
        """Why `code` cannot be a version of this block, if we can tell."""
        if fault := self.language.fault(code):
            return fault
        if self.interface and not self.interface & self.language.names(code):
            return f"the reply does not define {' or '.join(sorted(self.interface))}"
        return None

    def additions(self, copied: str, frozen: str) -> str:
        """What a model added to its copy of the frozen code, to be moved into the block."""
        return self.language.additions(copied, frozen) if self.is_top_level else ""

    def replaced(self, files: Files, code: str) -> Files:
        """The program with `code` for this block."""
        if fault := self.fault(code):
            raise Unusable(fault)
        frame = self.frame(files)
        if self.is_top_level:
            code = self.language.completed(code, self.start, *frame.context)
        if len(text := frame.program(MARKER.sub("", code))) > MAX_PROGRAM:
            raise Unusable(f"the program is over {MAX_PROGRAM} characters")
        return files | {self.file: text}
