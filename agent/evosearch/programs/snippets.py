"""Finds the pieces of code in a reply."""

import itertools
import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from evosearch.programs.languages import Language

MAX_FENCES = 200
_FENCE = re.compile(r"(?m)^[ \t]*+(```++|~~~++)[ \t]*+([^\s`]*+)[^`\n]*+$")
_PROSE = re.compile(r"[A-Z][a-z']*(?:[ ,!][^;{}=]*[.:!?]|[.:!]?)\s*|\s*")


class Snippet(NamedTuple):
    tag: str  # the language that its fence names
    code: str


def snippets(text: str, language: Language, cut_off: bool) -> list[Snippet]:
    fences = list(itertools.islice(_FENCE.finditer(text), MAX_FENCES))
    if fences and not language.parses(text):  # if it parses, the fences are inside strings
        return list(_fenced(text, fences, language, cut_off))
    code = _without_prose(text)
    if cut_off or language.fault(textwrap.dedent(code)):
        code = language.salvaged(code, cut_off)
    return [Snippet("", code)]


def _fenced(
    text: str, fences: list[re.Match[str]], language: Language, cut_off: bool
) -> Iterator[Snippet]:
    while fences:
        opening, *fences = fences
        closings = [fence for fence in fences if not fence[2] and fence[1].startswith(opening[1])]
        if not closings:
            rest = text[opening.end() :]
            yield Snippet(opening[2], language.salvaged(rest, cut_off) if cut_off else rest)
            return
        # A fence inside a string leaves code that does not parse, so read on to the next few.
        inside = {closing: text[opening.end() : closing.start()] for closing in closings[:4]}
        whole = (c for c, code in inside.items() if language.parses(textwrap.dedent(code)))
        closing = next(whole, closings[0])
        yield Snippet(opening[2], inside[closing])
        fences = fences[fences.index(closing) + 1 :]


def _without_prose(text: str) -> str:
    """From the first line that is not a sentence, to the last."""
    lines = text.split("\n")
    code = [number for number, line in enumerate(lines) if not _PROSE.fullmatch(line)]
    return "\n".join(lines[code[0] : code[-1] + 1]) if code else ""
