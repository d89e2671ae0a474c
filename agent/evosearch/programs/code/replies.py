"""Turns a model's reply into a program: all that the model wrote, or else a reason why not."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from evosearch.errors import Unusable
from evosearch.models.base import Reply, without_reasoning
from evosearch.programs.code.blocks import Block
from evosearch.programs.code.edits import QUOTINGS, Edit, edits_in, has_edits
from evosearch.programs.code.snippets import Snippet, snippets
from evosearch.programs.code.source import MARKER, Files, Frame, dedented, is_indented, shifted

MAX_REPLY = 1 << 20  # characters, reasoning aside

_REMARK = re.compile(r'"""[\s\S]*?(?:"""|\Z)|/\*[\s\S]*?(?:\*/|\Z)|(?<!\S)(?://|#(?!\w)|-- ).*')
_LITERAL = re.compile(r'"[^"]*"|\d[\d.]*|\s')


class Reader:
    """Reads changes to any of a parent's blocks. The prompt may have `asked` for one of them."""

    def __init__(self, parent: Files, blocks: Sequence[Block], asked: Block | None) -> None:
        self._parent = parent
        self._blocks = blocks
        self._asked = asked

    def read(self, reply: Reply) -> Files:
        text = without_reasoning(reply.text).replace("\r\n", "\n")
        if len(text) > MAX_REPLY:
            raise Unusable(f"the reply is over {MAX_REPLY} characters")
        if has_edits(text):
            if reply.cut_off:
                raise Unusable("the edits may be incomplete")
            codes = self._edited(text)
        elif self._asked:
            found = snippets(text, self._asked.language, nests="```" in self._asked.start)
            if reply.cut_off and text.strip() and not _is_final(found, reply):
                raise Unusable("the code may be unfinished, or a draft")
            codes = self._rewritten(found, self._asked)
        else:
            raise Unusable("the reply holds no SEARCH and REPLACE edits")
        files = self._parent
        for block, code in codes.items():
            files = block.replaced(files, code)
        self._require_one_definition(files, codes)
        return files

    def _edited(self, text: str) -> dict[Block, str]:
        """The edits apply to the code as the prompt showed it, all together or not at all."""
        frames = {block: block.frame(self._parent) for block in self._blocks}
        indents = {block: "" if block is self._asked else frames[block].indent for block in frames}
        old = {b: shifted(b.code(self._parent), "", indents[b]).split("\n") for b in self._blocks}
        new, named = dict(old), list[Block]()
        for number, edit in enumerate(edits_in(text), 1):
            named = self._named(edit.heading) or named
            places = _places(edit, new)
            likely = [
                place
                for place in places
                if place[0] in named or (place[0] is self._asked and not named)
            ]
            match likely or places:
                case [(block, place)]:
                    new[block] = edit.applied(new[block], place)
                case []:
                    raise Unusable(
                        f"the search text of edit {number} is not in the code that may change"
                    )
                case _:
                    raise Unusable(f"the search text of edit {number} matches more than once")
        codes = {block: "\n".join(new[block]) for block in self._blocks if new[block] != old[block]}
        if not all(
            is_indented("\n" + code, indents[b]) for b, code in codes.items() if b.is_python
        ):
            raise Unusable("an edit runs past the end of its block")
        return {block: shifted(code, indents[block], "") for block, code in codes.items()}

    def _rewritten(self, found: Sequence[Snippet], asked: Block) -> dict[Block, str]:
        """For each block, the snippet that is most like it. Of two versions, the later is final."""
        versions = defaultdict[Block, list[Snippet]](list)
        for snippet in found:
            for block, code in self._parts(snippet, asked):
                versions[block].append(snippet._replace(code=code))
        codes = {}
        for block, options in versions.items():
            best = max(reversed(options), key=lambda snippet: _likeness(snippet, block))
            works, ours, _ = _likeness(best, block)
            if len(versions) == 1 or (ours and (works or self._named(best.heading))):
                codes[block] = _with_helpers(best, options, block)
        return codes

    def _parts(self, snippet: Snippet, asked: Block) -> Iterator[tuple[Block, str]]:
        """The blocks that a snippet holds. Models often send a whole file, with markers or not."""
        named = self._named(snippet.heading) or self._named(_comment_on(snippet.code))
        code = dedented(snippet.code).strip("\n")
        block = max(
            [asked, *self._blocks],
            key=lambda b: (bool(b.interface & b.language.names(code)), b in named),
        )
        siblings = [other for other in self._blocks if other.file == block.file]
        frames = []
        with suppress(ValueError):
            frames = [frame for frame in Frame.all(code) if frame.head]
        if len(frames) not in (1, len(siblings)):
            yield block, _between_frozen(MARKER.sub("", code), block.frame(self._parent))
            return
        frozen, done = self._parent[block.file], 0
        for sibling, frame in zip(siblings if len(frames) > 1 else [block], frames, strict=True):
            around = [frame.head[done:], frame.tail if frame is frames[-1] else ""]
            done = len(code) - len(frame.tail)
            above, below = (sibling.additions(copied, frozen) for copied in around)
            yield sibling, "\n".join([above, frame.block(code), below]).strip("\n")

    def _named(self, heading: str) -> list[Block]:
        """The blocks of the one file that a heading names, by its path or else by its name."""
        words = {word.removeprefix("./").rstrip(".") for word in re.findall(r"[\w./-]+", heading)}
        files = words & self._parent.keys() or {
            file for file in self._parent if file.rpartition("/")[2] in words
        }
        return [block for block in self._blocks if {block.file} == files]

    def _require_one_definition(self, files: Files, changed: dict[Block, str]) -> None:
        """Of two versions of a function, in two blocks, one would be silently ignored."""
        for block in changed:
            names = block.language.names(block.code(files)) - block.interface
            for other in self._blocks:
                if other.file == block.file and (twice := names & other.interface):
                    raise Unusable(f"the reply defines {min(twice)}, which is in another block")


def _is_final(found: Sequence[Snippet], reply: Reply) -> bool:
    """Whether a reply that was cut off had finished its answer, and was not still reasoning."""
    answering = without_reasoning(reply.text) != reply.text or reply.text.lstrip().startswith("```")
    return answering and all(snippet.closed for snippet in found)


def _places(edit: Edit, codes: dict[Block, list[str]]) -> list[tuple[Block, dict[int, str]]]:
    for quoting in QUOTINGS:
        found = [
            (block, place)
            for block, lines in codes.items()
            for place in edit.matches(lines, quoting, block.language)
        ]
        if found:
            return found
    return []


def _likeness(snippet: Snippet, block: Block) -> tuple[bool, bool, float]:
    ours = not snippet.tag or snippet.tag.lower() in block.language.tags
    defined = len(block.language.names(snippet.code) & block.interface)
    if not block.fault(snippet.code):
        return True, ours, defined or _overlap(snippet.code, block.start)
    # If the last version of the block does not parse, an earlier draft must not stand in for it.
    meant = block.interface.intersection(re.findall(r"(?m)^(?:def|class) (\w+)", snippet.code))
    return bool(meant), ours, len(meant)


def _with_helpers(best: Snippet, others: Sequence[Snippet], block: Block) -> str:
    """With any other snippet that defines a name that it needs."""
    code, language = best.code, block.language
    for other in reversed(others):
        defined = language.names(other.code)
        if (
            not defined & language.names(code)
            and defined & language.unresolved(code)
            and other is not best
        ):
            code = f"{other.code}\n{code}"
    return code


def _comment_on(code: str) -> str:
    first = code.lstrip().partition("\n")[0]
    return first if re.match(r"(#|//|--|/\*) ", first) and len(first.split()) <= 4 else ""


def _between_frozen(code: str, frame: Frame) -> str:
    """Without its copy of the frozen code, if it has one."""
    before, after = (list(_shapes(part).values()) for part in frame.context)
    lines, shapes = code.split("\n"), _shapes(code) if before or after else {}
    numbers, seen = list(shapes), list(shapes.values())
    first, last = len(before), len(seen) - len(after)
    if first < last and seen[:first] == before:
        end = numbers[last] if after and seen[last:] == after else None
        lines = lines[numbers[first] if first else 0 : end]
    return dedented("\n".join(lines)).strip("\n")


def _shapes(code: str) -> dict[int, str]:
    """Lines by number, less comments and literals, which models drop or change as they copy."""
    bare = _REMARK.sub(lambda remark: "\n" * remark[0].count("\n"), code)
    return {n: _LITERAL.sub("", line) for n, line in enumerate(bare.split("\n")) if line.strip()}


def _overlap(one: str, other: str) -> float:
    ours, theirs = (set(re.findall(r"\w+", code)) for code in (one, other))
    return len(ours & theirs) / (len(ours | theirs) + 1)
