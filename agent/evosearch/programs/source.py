"""A program's text: the block that may change, between frozen parts that never do."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from evosearch.errors import TaskError

MAX_PROGRAM = 256 * 1024  # characters
START, END = "EVOLVE-BLOCK-START", "EVOLVE-BLOCK-END"
MARKER = re.compile(rf"^[^\w\n]*({START}|{END})\b.*\n?", re.MULTILINE)


@dataclass(frozen=True)
class Frame:
    """The frozen text around the block, markers included."""

    head: str = ""
    tail: str = ""
    indent: str = ""

    @classmethod
    def of(cls, text: str) -> "Frame":
        markers = list(MARKER.finditer(text))
        if not markers:
            return cls()
        if [marker[1] for marker in markers] != [START, END]:
            lines = ", ".join(str(text.count("\n", 0, marker.start()) + 1) for marker in markers)
            raise ValueError(
                f"it needs one {START} and then one {END}; markers are on line {lines}"
            )
        start, end = markers
        code = text[start.end() : end.start()].lstrip("\r\n") or end[0]
        return cls(text[: start.end()], text[end.start() :], code[: -len(code.lstrip(" \t"))])

    def block(self, program: str) -> str:
        """Unindented, and with plain newlines."""
        inner = program[len(self.head) : len(program) - len(self.tail)].replace("\r\n", "\n")
        return re.sub(rf"(?m)^{self.indent}", "", inner).strip("\n")

    def program(self, block: str) -> str:
        return self.head + textwrap.indent(block.strip("\n") + "\n", self.indent) + self.tail

    @property
    def context(self) -> tuple[str, str]:
        """The frozen code before and after the block, without the markers."""
        before, after = (
            MARKER.sub("", part).replace("\r\n", "\n") for part in (self.head, self.tail)
        )
        return before.strip("\n"), after.strip("\n")


def read_program(path: Path) -> tuple[str, Frame]:
    if path.stat().st_size > MAX_PROGRAM:
        raise TaskError(f"{path} is over {MAX_PROGRAM // 1024} KB, the limit for a program")
    try:
        text = path.read_bytes().decode("utf-8-sig")
        return text, Frame.of(text)
    except ValueError as error:
        raise TaskError(f"{path}: {error}") from None
