"""The question that each arm puts to a model, and how its reply becomes a program."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from evosearch.models.base import Reply, Request
from evosearch.models.meter import Meter
from evosearch.programs import continuations
from evosearch.programs.blocks import Block
from evosearch.programs.continuations import Formula
from evosearch.programs.judge import REJECTED
from evosearch.programs.languages import Language
from evosearch.programs.replies import Reader
from evosearch.programs.source import Files, Genome, Layout
from evosearch.prompting import Question, Template
from evosearch.search.candidate import START, Candidate, Evaluation
from evosearch.task import ProgramTask

ARITIES = {"generation": 0, "recombination": 2}  # every other arm has one parent
MAX_METRICS_SHOWN = 8
_CONTINUED = ("extension", "recombination")  # their replies begin with the first parent's formula

# After a lone function, what small models write next is a demonstration that we would pay for.
_DEMONSTRATIONS = ("\n# Example", "\n# Test", "\nprint(")
_EXPRESSION_END = "\n\n"


class ProgramPrompts:
    def __init__(
        self, task: ProgramTask, layout: Layout, languages: Mapping[str, Language]
    ) -> None:
        self._task = task
        self._layout = layout
        self._start = layout.files(layout.start)
        self.blocks = [Block(file, n, self._start, languages[file]) for file, n in layout.blocks]
        self._templates = {arm: Template("program", arm, path) for arm, path in task.prompts}
        sample = Candidate(START, layout.start, Evaluation(0))
        self.samples = {  # so a broken template fails before any query
            arm: self._prompt(arm, self.blocks[0], [sample] * ARITIES.get(arm, 1), "x", Random(0))
            for arm in self._templates
        }

    def extends(self, meter: Meter) -> bool:
        return meter.begins_replies and any(block.formula(self._start) for block in self.blocks)

    def pose(self, arm: str, meter: Meter, seed: int, parents: Sequence[Candidate]) -> Question:
        rng = Random(seed)
        files = self._layout.files(parents[0].genome) if parents else self._start
        block = self._choose_block(arm, files, parents, rng)
        continued, tuned = arm in _CONTINUED and meter.begins_replies, self._task.tune is not None
        formula = self._formula(block, parents) if continued else None
        variables = block.language.variables(block.code(files) if parents else block.outline)
        focus = _focus(variables, 0.7 if tuned else 0.5, rng)
        template = "mutation" if arm == "extension" and not formula else arm
        prompt = self._prompt(template, block, parents, focus, rng)
        if arm == "edit":
            request = Request(prompt, seed, meter.max_tokens(1024))
        elif formula:
            begun = block.fence + formula.head + formula.stem(focus, tuned, arm == "extension", rng)
            room = min(meter.max_tokens(continuations.MAX_TOKENS), continuations.MAX_TOKENS)
            request = Request(prompt, seed, room, begun, continuations.STOP)
        else:
            request = self._rewrite(Request(prompt, seed, 0), meter, block, parents)

        def read(reply: Reply) -> Genome:
            if formula or (reply.cut_off and _EXPRESSION_END in request.stop and block.is_python):
                code = continuations.finished(request.begun, reply)
                return self._layout.genome(block.replaced(files, code))
            reader = Reader(files, self.blocks, None if arm == "edit" else block)
            return self._layout.genome(reader.read(reply))

        return Question(request, read)

    def _formula(self, block: Block, parents: Sequence[Candidate]) -> Formula | None:
        """The first parent's, if the parents differ in nothing else."""
        first, *others = (block.formula(self._layout.files(parent.genome)) for parent in parents)
        return first if first and all(f and f.head == first.head for f in others) else None

    def _rewrite(
        self, request: Request, meter: Meter, block: Block, parents: Sequence[Candidate]
    ) -> Request:
        """With room for a new version of the block, which is begun and stopped where possible."""
        opening = (self._task.opening if block is self.blocks[0] else "") or block.lone_function
        expression = opening.rstrip().rpartition("\n")[2].lstrip().startswith("return")
        codes = [block.start, *(block.code(self._layout.files(p.genome)) for p in parents)]
        longest = max(map(len, codes))
        if not meter.begins_replies or "```" in block.start or block.language.is_prose:
            return replace(request, max_tokens=meter.max_tokens(1024 + longest // 2))
        ends: tuple[str, ...]
        if expression:
            spare = 32 if block.is_python else 96  # only Python can be finished if it is cut off
            room, ends = spare + (longest - len(opening)) // 2, (_EXPRESSION_END,)
        else:
            room = (384 if block.start else 1024) + longest // 2
            ends = _DEMONSTRATIONS if block.lone_function else ()
        return replace(
            request,
            max_tokens=meter.max_tokens(max(room, 32)),
            begun=(block.fence + opening).rstrip(),
            stop=("\n```", *ends),
        )

    def _choose_block(
        self, arm: str, files: Files, parents: Sequence[Candidate], rng: Random
    ) -> Block:
        """A rewrite is of one block: where the parents differ, or where a failure can be new."""
        if len(self.blocks) == 1:
            return self.blocks[0]
        other = self._layout.files(parents[1].genome) if len(parents) > 1 else self._start
        if arm == "extension":
            return rng.choice(
                [block for block in self.blocks if block.formula(files)] or self.blocks
            )
        differing = [block for block in self.blocks if block.code(files) != block.code(other)]
        return rng.choice((arm in ("recombination", "repair") and differing) or self.blocks)

    def _prompt(
        self,
        arm: str,
        block: Block,
        parents: Sequence[Candidate],
        focus: str,
        rng: Random,
    ) -> str:
        files = self._layout.files(parents[0].genome) if parents else self._start
        before, after = block.frame(files).context
        shown = [*files.values(), *(block.code(self._layout.files(p.genome)) for p in parents)]
        fence = "`" + max(["``", *re.findall("``+", "".join(shown))])  # longer than any inside
        return self._templates[arm].render(
            goal=self._task.goal.strip(),
            constraints={name: dict(bounds) for name, bounds in self._task.constraints.items()},
            language=block.language.tags[0],
            better="higher" if self._task.sign > 0 else "lower",
            file=block.file,
            fence=fence,
            files=files,
            before=before,
            after=after,
            outline=block.outline,
            parents=[self._shown(parent, block) for parent in parents],
            focus=focus,
            tuned=self._task.tune is not None,
            pick=rng.choice,
        )

    def _shown(self, parent: Candidate, block: Block) -> dict[str, Any]:
        evaluation, task = parent.evaluation, self._task
        withheld = (evaluation.error or "").startswith(REJECTED)
        named = [*task.constraints, *task.tie_breaks]
        metrics = sorted(evaluation.metrics.items(), key=lambda pair: pair[0] not in named)
        return {
            "code": block.code(self._layout.files(parent.genome)),
            "score": f"{task.score_of(parent.utility):.6g}",
            "metrics": {name: f"{value:.4g}" for name, value in metrics[:MAX_METRICS_SHOWN]},
            "feedback": evaluation.feedback,
            "error": REJECTED if withheld else evaluation.error,
        }


def _focus(variables: Sequence[str], pairs: float, rng: Random) -> str:
    """A variable, or with chance `pairs` two, to point at, so that replies to one parent differ."""
    if len(variables) > 1 and rng.random() < pairs:
        return rng.choice([" - ", " - ", " * ", " / "]).join(rng.sample(variables, 2))
    return rng.choice(variables or [""])
