"""From a model's reply to a program."""

import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from evosearch.models.base import Reply, without_reasoning
from evosearch.programs.edits import apply_edits, has_edits
from evosearch.programs.languages import Language
from evosearch.programs.source import MARKER, MAX_PROGRAM, Frame
from evosearch.prompting import Unusable

MAX_REPLY = 1 << 20  # characters, reasoning aside
_FENCE = re.compile(r"(?m)^[ \t]*(```+|~~~+)[ \t]*([^\s`]*)[^`\n]*$")
_CODE_START = re.compile(r"(?m)^(import |from \S+ import |def |class |@\w|#include)")
_LITERAL = re.compile(r"\"[^\"]*\"|\d[\d.]*|\s")


class Snippet(NamedTuple):
    tag: str | None  # the fence's language; None if there was no fence
    code: str


class Reader:
    def __init__(self, frame: Frame, language: Language, start: str) -> None:
        self._frame = frame
        self._language = language
        self._start = frame.block(start)
        # An indented block is the inside of something, and has no interface of its own.
        self._interface = set() if frame.indent else language.names(self._start)

    def read(self, reply: Reply, parent: str | None = None) -> str:
        """The whole program that `reply` proposes. Edits apply to `parent`."""
        text = without_reasoning(reply.text).replace("\r\n", "\n")
        if len(text) > MAX_REPLY:
            raise Unusable(f"the reply is over {MAX_REPLY} characters")
        if has_edits(text):
            if reply.cut_off:
                raise Unusable("the edits may be incomplete")
            code = apply_edits(text, self._start if parent is None else self._frame.block(parent))
            fault = self._language.fault(code)
        else:
            code, fault = self._choose(text, reply.cut_off)
        if fault:
            raise Unusable(fault)
        if not self._frame.indent:
            code = self._language.tidied(code, self._start, "\n".join(self._frame.context))
        program = self._frame.program(MARKER.sub("", code))
        if len(program) > MAX_PROGRAM:
            raise Unusable(f"the program is over {MAX_PROGRAM} characters")
        return program

    def _choose(self, text: str, cut_off: bool) -> tuple[str, str | None]:
        """The snippet most likely to be the program, and what is wrong with it."""
        ranked = []
        for position, (tag, snippet) in enumerate(self._snippets(text, cut_off)):
            code = self._block_of(snippet)
            defined = len(self._language.names(code) & self._interface)
            fault = self._language.fault(code)
            if not fault and self._interface and not defined:
                fault = f"the reply does not define {' or '.join(sorted(self._interface))}"
            if cut_off and not code:
                fault = "the code is unfinished"
            elif tag is None and (fault or not (defined or re.search(r"[=(]", code))):
                fault = "the reply holds no code"
            ours = not tag or tag.lower() in self._language.tags
            # Of two versions the later is final; with nothing to go by, the longer is the program.
            ranked.append(
                ((not fault, ours, defined, position if defined else len(code)), code, fault)
            )
        _, code, fault = max(ranked, key=lambda entry: entry[0])
        return code, fault

    def _snippets(self, text: str, cut_off: bool) -> Iterator[Snippet]:
        fences = list(_FENCE.finditer(text))
        if not fences or (not cut_off and not self._language.fault(text) and fences[0].start()):
            yield from self._unfenced(text, cut_off)
        while fences:
            opening, *fences = fences[:200]
            closings = [f for f in fences if not f[2] and f[1].startswith(opening[1])]
            options = [text[opening.end() : closing.start()] for closing in closings[:4]]
            if not closings:
                rest = text[opening.end() :]
                yield Snippet(
                    opening[2], self._language.unfinished_removed(rest) if cut_off else rest
                )
                return
            # A fence inside a string leaves code that does not parse: read on to the next.
            whole = [not self._language.fault(textwrap.dedent(option)) for option in options]
            chosen = whole.index(True) if any(whole) else 0
            yield Snippet(opening[2], options[chosen])
            fences = [f for f in fences if f.start() > closings[chosen].start()]

    def _unfenced(self, text: str, cut_off: bool) -> Iterator[Snippet]:
        if not cut_off:
            yield Snippet(None, text)
            if not self._language.fault(text):
                return
        code = text[start.start() :] if (start := _CODE_START.search(text)) else ""
        whole = not cut_off and not self._language.fault(code)
        yield Snippet(None, code if whole else self._language.unfinished_removed(code))

    def _block_of(self, snippet: str) -> str:
        """Models often send the whole file back, with its markers or without."""
        try:
            frame = Frame.of(snippet)
        except ValueError:
            frame = Frame()
        if frame.head:
            return frame.block(snippet)
        before, after = (_filled(part.split("\n")) for part in self._frame.context)
        lines = snippet.split("\n")
        filled = [number for number, line in enumerate(lines) if line.strip()]
        shapes = _filled(lines)
        if len(shapes) > len(before) + len(after) and shapes[: len(before)] == before:
            end = len(shapes) - len(after)
            lines = lines[
                filled[len(before)] : filled[end] if after and shapes[end:] == after else None
            ]
        return textwrap.dedent("\n".join(lines)).strip("\n")


def _filled(lines: list[str]) -> list[str]:
    """The lines that are not blank, without literals, so that a changed constant still matches."""
    return [_LITERAL.sub("", line) for line in lines if line.strip()]
