"""Generation, mutation and recombination of programs."""

from collections.abc import Sequence
from dataclasses import replace

from evosearch.models.base import Request
from evosearch.models.meter import Meter
from evosearch.programs.languages import Language
from evosearch.programs.replies import Reader
from evosearch.programs.source import Frame
from evosearch.prompting import Question, Template
from evosearch.search.candidate import Candidate, Family, Query
from evosearch.task import ProgramTask

# After a lone function, what small models write next is a demonstration that we would pay for.
_DEMONSTRATIONS = ("\n# Example", "\n# Test", "\nprint(")


class ProgramPrompts:
    def __init__(self, task: ProgramTask, start: str, frame: Frame, language: Language) -> None:
        self._task = task
        self._frame = frame
        self._language = language
        self._start = frame.block(start)
        self._outline = language.outline(self._start)
        lone_function = language.opening(self._start)
        opening = (task.opening or lone_function).rstrip()
        self._begun = f"```{language.tags[0]}\n{opening}".rstrip()
        self._stop = ("\n```", *(_DEMONSTRATIONS if lone_function else ()))
        if opening.rpartition("\n")[2].lstrip().startswith("return"):
            self._stop = ("\n```", "\n\n")  # only an expression is left to write
        self._reader = Reader(frame, language, start)
        self._templates = {f: Template("program", f, getattr(task.prompts, f)) for f in Family}
        for arity, family in enumerate(Family):  # a broken template fails before any query
            self._prompt(family, [{"code": self._start, "score": "0"}] * arity)

    def pose(self, meter: Meter, query: Query, parents: Sequence[Candidate]) -> Question:
        shown = [
            {
                "code": self._frame.block(p.genome),
                "score": f"{self._task.score_of(p.utility):.6g}",
            }
            for p in parents
        ]
        longest = max(map(len, [self._start, *(parent["code"] for parent in shown)]))
        room = meter.max_tokens((64 if "\n\n" in self._stop else 384) + longest // 2)
        request = Request(self._prompt(query.family, shown), query.seed, room)
        if meter.begins_replies and "```" not in self._start:
            request = replace(request, begun=self._begun, stop=self._stop)
        edited = parents[0].genome if parents else None
        return Question(request, lambda reply: self._reader.read(reply, edited))

    def _prompt(self, family: Family, parents: list[dict[str, str]]) -> str:
        before, after = self._frame.context
        return self._templates[family].render(
            goal=self._task.goal.strip(),
            language=self._language.tags[0],
            better="higher" if self._task.sign > 0 else "lower",
            before=before,
            after=after,
            outline=self._outline,
            parents=parents,
        )
