"""Finds the pieces of code in a reply."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from evosearch.errors import Unusable
from evosearch.programs.code.languages import Language
from evosearch.programs.code.source import dedented

MAX_FENCES = 200
_FENCE = re.compile(r"(?m)^([ \t]*+)(```++|~~~++)[ \t]*+([^\s`:]*+)[^`\n]*+$")
_PROSE = re.compile(r"[A-Z][a-z']*(?:[ ,!][^;{}=]*[.:!?]|[.:!]?)\s*|\s*")
_INDENT, _TICKS, _TAG = 1, 2, 3

Fence = re.Match[str]


class Snippet(NamedTuple):
    tag: str  # the language that its fence names
    code: str
    heading: str = ""  # the text just above it and its fence, which may name its file
    closed: bool = False  # by a fence


def snippets(text: str, language: Language, nests: bool) -> list[Snippet]:
    """`nests` says that the candidate is known to hold fences of its own."""
    fences = list(itertools.islice(_FENCE.finditer(text), MAX_FENCES))
    if not fences or language.parses(text):  # if it parses, the fences are inside strings
        return [Snippet("", text if language.is_prose else _without_prose(text))]
    if language.is_prose and not _wraps(text, fences, language):
        return [Snippet("", text)]
    return list(_fenced(text, fences, language, nests))


def last_line(text: str) -> str:
    return text.rstrip().rpartition("\n")[2][-300:]


def _wraps(text: str, fences: list[Fence], language: Language) -> bool:
    """Whether a document is inside one of the fences, and is not itself the text around them."""
    first = fences[0]
    short_lead_in = text.count("\n", 0, first.start()) <= 2 and not text.startswith("#")
    return any(f[_TAG].lower() in language.tags for f in fences) or (
        short_lead_in and not first[_TAG]
    )


def _fenced(text: str, fences: list[Fence], language: Language, nests: bool) -> Iterator[Snippet]:
    above = 0
    while fences:
        opening, *fences = fences
        inner = [fence for fence in fences if fence[_TICKS].startswith(opening[_TICKS])]
        closing = (
            _end_of_prose(inner, nests)
            if language.is_prose
            else _end_of_code(opening, inner, language)
        )
        heading = f"{last_line(text[above : opening.start()])} {opening[0]}"
        yield Snippet(opening[_TAG], _inside(opening, closing), heading, closing is not None)
        if closing is None:
            return
        above, fences = closing.end(), fences[fences.index(closing) + 1 :]


def _inside(opening: Fence, closing: Fence | None) -> str:
    code = opening.string[opening.end() : closing and closing.start()]
    return re.sub(rf"(?m)^{opening[_INDENT]}", "", code) if opening[_INDENT] else code


def _end_of_code(opening: Fence, fences: list[Fence], language: Language) -> Fence | None:
    """A fence inside a string leaves code that does not parse, so read on to the next few."""
    bare = [fence for fence in fences if not fence[_TAG]][:8]
    whole = (fence for fence in bare if language.parses(dedented(_inside(opening, fence))))
    return next(whole, bare[0]) if len(bare) > 1 else next(iter(bare), None)


def _end_of_prose(fences: list[Fence], nests: bool) -> Fence | None:
    """A fence that names a language opens a block inside the document. A bare one may too."""
    depth = 0
    for number, fence in enumerate(fences, 1):
        depth += 1 if fence[_TAG] else -1
        if depth < 0:
            if number == len(fences) or fences[number][_TAG]:
                return fence
            if not nests:
                raise Unusable("its fences could end in several places; the outer needs more ticks")
            return fences[-1]
    return None


def _without_prose(text: str) -> str:
    """From the first line that is not a sentence, to the last."""
    lines = text.split("\n")
    code = [number for number, line in enumerate(lines) if not _PROSE.fullmatch(line)]
    return "\n".join(lines[code[0] : code[-1] + 1]) if code else ""
