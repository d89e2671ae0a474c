"""From a model's reply to a program."""

import re
import textwrap
from contextlib import suppress

from evosearch.models.base import Reply, without_reasoning
from evosearch.programs.edits import apply_edits, has_edits
from evosearch.programs.languages import Language
from evosearch.programs.snippets import snippets
from evosearch.programs.source import MARKER, MAX_PROGRAM, Files, Frame
from evosearch.prompting import Unusable

MAX_REPLY = 1 << 20  # characters, reasoning aside
_BETWEEN_BLOCKS = "\n\0\n"

_REMARK = re.compile(r'"""[\s\S]*?(?:"""|\Z)|/\*[\s\S]*?(?:\*/|\Z)|(?<!\S)(?://|#(?!\w)|-- ).*')
_LITERAL = re.compile(r'"[^"]*"|\d[\d.]*|\s')


class Reader:
    """Reads a new version of one block of `parent`. The interface is that of the block `start`."""

    def __init__(self, parent: str, number: int, language: Language, start: str) -> None:
        frames = Frame.all(parent)
        self._frame = frame = frames[number]
        self._number, self._blocks = number, len(frames)
        self._parent = frame.block(parent)
        self._language = language
        self._start = start
        # An indented block is the inside of something, and has no interface of its own.
        self._interface = set() if frame.indent else language.names(start)
        self._before, self._after = (list(_shapes(part).values()) for part in frame.context)

    def read(self, reply: Reply) -> str:
        """The whole file that `reply` proposes."""
        text = _answer(reply)
        if has_edits(text):
            return self.program(apply_edits(text, self._parent))
        return self.program(self._likeliest(text, reply.cut_off))

    def program(self, code: str) -> str:
        """The whole file, with `code` for the block."""
        if fault := self._fault(code):
            raise Unusable(fault)
        if not self._frame.indent:
            code = self._language.tidied(code, self._start, "\n".join(self._frame.context))
        return _bounded(self._frame.program(MARKER.sub("", code)))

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
        with suppress(ValueError):
            frames = Frame.all(code)
            if frames[0].head and len(frames) in (1, self._blocks):
                return frames[self._number % len(frames)].block(code)
        code = MARKER.sub("", code)
        lines, shapes = code.split("\n"), _shapes(code)
        numbers, seen = list(shapes), list(shapes.values())
        first, last = len(self._before), len(seen) - len(self._after)
        if first < last and seen[:first] == self._before:
            end = numbers[last] if self._after and seen[last:] == self._after else None
            lines = lines[numbers[first] if first else 0 : end]
        return textwrap.dedent("\n".join(lines)).strip("\n")


def edited(files: Files, reply: Reply) -> Files:
    """After the reply's edits, which may be to any of the blocks."""
    if not has_edits(text := _answer(reply)):
        raise Unusable("the reply holds no SEARCH and REPLACE edits")
    places = [(name, frame) for name, code in files.items() for frame in Frame.all(code)]
    old = [frame.inner(files[name]).replace("\r\n", "\n") for name, frame in places]
    new = apply_edits(text, _BETWEEN_BLOCKS.join(old)).split(_BETWEEN_BLOCKS)
    if len(new) != len(old):
        raise Unusable("an edit runs past the end of its block")
    result = dict(files)
    for (name, frame), was, now in reversed(list(zip(places, old, new, strict=True))):
        if now != was:
            end = len(files[name]) - len(frame.tail)  # later blocks are done, so this still holds
            block = MARKER.sub("", now).rstrip("\n") + "\n"
            result[name] = _bounded(frame.head + block + result[name][end:])
    return result


def _answer(reply: Reply) -> str:
    text = without_reasoning(reply.text).replace("\r\n", "\n")
    if len(text) > MAX_REPLY:
        raise Unusable(f"the reply is over {MAX_REPLY} characters")
    if reply.cut_off and has_edits(text):
        raise Unusable("the edits may be incomplete")
    return text


def _bounded(program: str) -> str:
    if len(program) > MAX_PROGRAM:
        raise Unusable(f"the program is over {MAX_PROGRAM} characters")
    return program


def _shapes(code: str) -> dict[int, str]:
    """Lines by number, less comments and literals, which models drop or change as they copy."""
    bare = _REMARK.sub(lambda remark: "\n" * remark[0].count("\n"), code)
    return {n: _LITERAL.sub("", line) for n, line in enumerate(bare.split("\n")) if line.strip()}


def _overlap(one: str, other: str) -> float:
    ours, theirs = (set(re.findall(r"\w+", code)) for code in (one, other))
    return len(ours & theirs) / (len(ours | theirs) + 1)
