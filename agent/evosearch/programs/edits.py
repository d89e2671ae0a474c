"""Search-and-replace edits, which apply together or not at all."""

import re

from evosearch.prompting import Unusable

_SEARCH = re.compile(r"(?m)^<{5,9} ?SEARCH[ \t]*$")
_DIVIDER = re.compile(r"(?m)^={5,9}[ \t]*$")
_REPLACE = re.compile(r"(?m)^>{5,9} ?REPLACE[ \t]*$")
MAX_EDITS = 200


def has_edits(reply: str) -> bool:
    return bool(_SEARCH.search(reply))


def apply_edits(reply: str, block: str) -> str:
    """Each edit replaces whole lines, which must occur once, trailing spaces aside."""
    lines = block.split("\n")
    edits = _SEARCH.split(reply)[1:]
    if len(edits) > MAX_EDITS:
        raise Unusable(f"the reply has over {MAX_EDITS} edits")
    for number, edit in enumerate(edits, 1):
        body, *closed = _REPLACE.split(edit, maxsplit=1)
        halves = [half.split("\n")[1:-1] for half in _DIVIDER.split(body, maxsplit=1)]
        if not closed or len(halves) != 2:
            raise Unusable(f"edit {number} is incomplete")
        search, replacement = halves
        text, wanted = _joined(lines), _joined(search)
        at = text.find(wanted) if wanted.strip() else -1
        if at < 0:
            raise Unusable(f"the search text of edit {number} is not in the code that may change")
        if text.find(wanted, at + 1) >= 0:
            raise Unusable(f"the search text of edit {number} matches more than once")
        first = text.count("\n", 0, at)
        lines[first : first + len(search)] = replacement
    return "\n".join(lines)


def _joined(lines: list[str]) -> str:
    return "\n" + "".join(f"{line.rstrip()}\n" for line in lines)
