"""Applies a model's search-and-replace edits. Each must match one place, though loosely will do."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from evosearch.errors import Unusable
from evosearch.programs.code.languages import Language
from evosearch.programs.code.snippets import last_line

_SEARCH = re.compile(r"(?m)^[ \t]*<{5,9} ?SEARCH[ \t]*$")
_DIVIDER = re.compile(r"(?m)^[ \t]*={5,9}[ \t]*$")
_REPLACE = re.compile(r"(?m)^[ \t]*>{5,9} ?REPLACE[ \t]*$")
_FENCE = re.compile(r"(?m)^[ \t]*```.*")
MAX_EDITS = 200

Quoting = Callable[[str, Language], str]
# What is compared of each line, from the strictest. The first that finds the text decides.
QUOTINGS: tuple[Quoting, ...] = (
    lambda line, _: line.rstrip() or " ",  # even blank lines count
    lambda line, _: line.strip(),
    lambda line, _: "".join(line.split()),
    lambda line, language: "".join(language.uncommented(line).split()),
)


class Edit(NamedTuple):
    heading: str  # the text just above it, which may name its file
    search: list[str]
    replacement: list[str]

    def matches(
        self, lines: list[str], quoting: Quoting, language: Language
    ) -> Iterator[dict[int, str]]:
        """The first two places that it quotes: for each line there, the line that quotes it."""
        ours, theirs = (
            {n: key for n, line in enumerate(side) if (key := quoting(line, language))}
            for side in (self.search, lines)
        )
        wanted, text = ("\n".join(["", *side.values(), ""]) for side in (ours, theirs))
        at = -1
        for _ in range(2 if wanted.strip() else 0):
            if (at := text.find(wanted, at + 1)) < 0:
                return
            numbers = list(theirs)[text.count("\n", 0, at) :]
            yield dict(zip(numbers, (self.search[n] for n in ours), strict=False))

    def applied(self, lines: list[str], place: dict[int, str]) -> list[str]:
        """The replacement is indented as the search text should have been."""
        pairs = [(_indent(quote), _indent(lines[n])) for n, quote in place.items() if quote.strip()]
        indents, new = dict(pairs), self.replacement
        first = next((_indent(line) for line in new if line.strip()), "")
        if len(indents) < len(set(pairs)):  # the quote lost the code's structure
            if first != pairs[0][1]:
                raise Unusable("it is not clear how to indent the replacement")
        elif first != pairs[0][1] or first == pairs[0][0]:  # else it is right as it stands
            new = [_reindented(line, indents) for line in new]
        return [*lines[: min(place)], *new, *lines[max(place) + 1 :]]


def has_edits(reply: str) -> bool:
    return bool(_SEARCH.search(reply))


def edits_in(reply: str) -> Iterator[Edit]:
    """Of a reply that was not cut off, so that its end also ends the last edit."""
    above, *edits = _SEARCH.split(reply)
    if len(edits) > MAX_EDITS:
        raise Unusable(f"the reply has over {MAX_EDITS} edits")
    for number, edit in enumerate(edits, 1):
        body, *rest = _REPLACE.split(edit, maxsplit=1)
        if not rest and number == len(edits):
            body, rest = _FENCE.split(body)[0].rstrip("\n") + "\n", [""]
        halves = [half.split("\n")[1:-1] for half in _DIVIDER.split(body)]
        if not rest or len(halves) != 2:
            raise Unusable(f"edit {number} is incomplete, or has more than one divider")
        yield Edit(last_line(_FENCE.sub("", above)), *halves)
        above = rest[0]


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _reindented(line: str, indents: dict[str, str]) -> str:
    """From the nearest indentation whose true one is known."""
    if not line.strip() or all(quoted == true for quoted, true in indents.items()):
        return line
    own = _indent(line)
    quoted = min(indents, key=lambda known: (len(known) > len(own), abs(len(known) - len(own))))
    true, deeper = indents[quoted], len(own) - len(quoted)
    if deeper < -len(true):
        raise Unusable("it is not clear how to indent the replacement")
    return (true + own[len(quoted) :] if deeper >= 0 else true[:deeper]) + line[len(own) :]
