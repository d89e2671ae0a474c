"""Splits a file's text at its evolve markers, into blocks and the frozen code around them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from evosearch.errors import TaskError

Files = dict[str, str]  # text by relative path, the main file first
Genome = str | Files  # a program of one file is its text

MAX_PROGRAM = 256 * 1024  # characters in one file
MAX_BLOCKS = 64  # in one file
START, END = "EVOLVE-BLOCK-START", "EVOLVE-BLOCK-END"
MARKER = re.compile(rf"^[^\w\n]*({START}|{END})\b.*\n?", re.MULTILINE)
_TEXT_OF_LINES = r"""\"{3}[\s\S]*?\"{3}|'{3}[\s\S]*?'{3}|"(?:\\[\s\S]|[^"\\\n])*+"|#.*"""


def shifted(code: str, old: str, new: str) -> str:
    """With one indentation in place of another, except inside a string of several lines."""
    if old == new:
        return code
    breaks = re.compile(rf"{_TEXT_OF_LINES}|(\n){old}(?=.)")
    return breaks.sub(lambda found: "\n" + new if found[1] else found[0], "\n" + code)[1:]


def dedented(code: str) -> str:
    first = re.search(r"(?m)^([ \t]*)\S", code)
    return shifted(code, first[1], "") if first and is_indented(code, first[1]) else code


def is_indented(code: str, indent: str) -> bool:
    """Whether every line of it is, comments and the insides of strings apart."""
    strays = re.finditer(
        rf"{_TEXT_OF_LINES}|(\n)(?!{indent}|[ \t]*(?:#|\n|$))", code if indent else ""
    )
    return not any(stray[1] for stray in strays)


@dataclass(frozen=True)
class Frame:
    """The text around one block, markers included."""

    head: str = ""
    tail: str = ""
    indent: str = ""

    @classmethod
    @lru_cache(64)  # each reply looks at its parent many times over
    def all(cls, text: str) -> Sequence[Frame]:
        """One for each block. A text without markers is one block."""
        markers = list(MARKER.finditer(text))
        if [marker[1] for marker in markers] != [START, END] * (len(markers) // 2):
            lines = ", ".join(str(text.count("\n", 0, marker.start()) + 1) for marker in markers)
            raise ValueError(f"each {START} needs an {END} after it; markers are on line {lines}")
        if len(markers) > 2 * MAX_BLOCKS:
            raise ValueError(f"it has over {MAX_BLOCKS} blocks")
        frames = []
        for start, end in zip(markers[::2], markers[1::2], strict=True):
            code = text[start.end() : end.start()].lstrip("\r\n") or end[0]
            indent = code[: -len(code.lstrip(" \t"))]
            frames.append(cls(text[: start.end()], text[end.start() :], indent))
        return frames or [cls()]

    def inner(self, program: str) -> str:
        """The block as it stands in the file."""
        return program[len(self.head) : len(program) - len(self.tail)]

    def block(self, program: str) -> str:
        """Unindented, and with plain newlines."""
        return shifted(self.inner(program).replace("\r\n", "\n"), self.indent, "").strip("\n")

    def program(self, block: str) -> str:
        return self.head + shifted(block.strip("\n"), "", self.indent) + "\n" + self.tail

    @property
    def context(self) -> tuple[str, str]:
        """The frozen code before and after the block, without the markers."""
        before, after = (
            MARKER.sub("", part).replace("\r\n", "\n") for part in (self.head, self.tail)
        )
        return before.strip("\n"), after.strip("\n")


def read_program(path: Path) -> str:
    if path.stat().st_size > MAX_PROGRAM:
        raise TaskError(f"{path} is over {MAX_PROGRAM // 1024} KB, the limit for a program")
    try:
        Frame.all(text := path.read_bytes().decode("utf-8-sig"))
    except ValueError as error:
        raise TaskError(f"{path}: {error}") from None
    return text
