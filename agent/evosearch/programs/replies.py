"""From a model's reply to a program."""

import re
import textwrap

from evosearch.models.base import Reply, without_reasoning
from evosearch.programs.edits import apply_edits, has_edits
from evosearch.programs.languages import Language
from evosearch.programs.snippets import snippets
from evosearch.programs.source import MARKER, MAX_PROGRAM, Frame
from evosearch.prompting import Unusable

MAX_REPLY = 1 << 20  # characters, reasoning aside

_REMARK = re.compile(r'"""[\s\S]*?(?:"""|\Z)|/\*[\s\S]*?(?:\*/|\Z)|(?<!\S)(?://|#(?!\w)|-- ).*')
_LITERAL = re.compile(r'"[^"]*"|\d[\d.]*|\s')


class Reader:
    def __init__(self, frame: Frame, language: Language, start: str) -> None:
        self._frame = frame
        self._language = language
        self._start = frame.block(start)
        # An indented block is the inside of something, and has no interface of its own.
        self._interface = set() if frame.indent else language.names(self._start)
        self._before, self._after = (list(_shapes(part).values()) for part in frame.context)

    def read(self, reply: Reply, parent: str | None = None) -> str:
        """The whole program that `reply` proposes. Edits apply to `parent`."""
        text = without_reasoning(reply.text).replace("\r\n", "\n")
        if len(text) > MAX_REPLY:
            raise Unusable(f"the reply is over {MAX_REPLY} characters")
        if not has_edits(text):
            code = self._likeliest(text, reply.cut_off)
        elif reply.cut_off:
            raise Unusable("the edits may be incomplete")
        else:
            code = apply_edits(text, self._start if parent is None else self._frame.block(parent))
        if fault := self._fault(code):
            raise Unusable(fault)
        if not self._frame.indent:
            code = self._language.tidied(code, self._start, "\n".join(self._frame.context))
        program = self._frame.program(MARKER.sub("", code))
        if len(program) > MAX_PROGRAM:
            raise Unusable(f"the program is over {MAX_PROGRAM} characters")
        return program

    def _likeliest(self, text: str, cut_off: bool) -> str:
        """The snippet that is most like the block. Of two versions of it, the later is final."""

        def likeness(tag: str, code: str) -> tuple[bool, bool, float]:
            ours = not tag or tag.lower() in self._language.tags
            defined = len(self._language.names(code) & self._interface)
            return not self._fault(code), ours, defined or _overlap(code, self._start)

        found = [
            (tag, self._block_of(code)) for tag, code in snippets(text, self._language, cut_off)
        ]
        return max(reversed(found), key=lambda snippet: likeness(*snippet))[1]

    def _fault(self, code: str) -> str | None:
        if fault := self._language.fault(code):
            return fault
        if self._interface and not self._interface & self._language.names(code):
            return f"the reply does not define {' or '.join(sorted(self._interface))}"
        return None

    def _block_of(self, code: str) -> str:
        """Models often send the whole file back, with its markers or without."""
        try:
            if (frame := Frame.of(code)).head:
                return frame.block(code)
        except ValueError:
            code = MARKER.sub("", code)
        lines, shapes = code.split("\n"), _shapes(code)
        numbers, seen = list(shapes), list(shapes.values())
        first, last = len(self._before), len(seen) - len(self._after)
        if first < last and seen[:first] == self._before:
            end = numbers[last] if self._after and seen[last:] == self._after else None
            lines = lines[numbers[first] if first else 0 : end]
        return textwrap.dedent("\n".join(lines)).strip("\n")


def _shapes(code: str) -> dict[int, str]:
    """Lines by number, less comments and literals, which models drop or change as they copy."""
    bare = _REMARK.sub(lambda remark: "\n" * remark[0].count("\n"), code)
    return {n: _LITERAL.sub("", line) for n, line in enumerate(bare.split("\n")) if line.strip()}


def _overlap(one: str, other: str) -> float:
    ours, theirs = (set(re.findall(r"\w+", code)) for code in (one, other))
    return len(ours & theirs) / (len(ours | theirs) + 1)
