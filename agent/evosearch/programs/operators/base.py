"""Defines what all program operators share: each asks a model to rewrite one block."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import ClassVar

from evosearch.evolution.candidate import START, Candidate, Evaluation, Query
from evosearch.models.base import Reply, Request
from evosearch.plugins.operators import ModelOperator, Question
from evosearch.programs.code import continuations
from evosearch.programs.code.blocks import Block
from evosearch.programs.code.replies import Reader
from evosearch.programs.code.source import Files, Genome
from evosearch.programs.operators.prompts import Prompts

HEAT_MEMORY = 0.8
# After a lone function, what small models write next is a demonstration that we would pay for.
_DEMONSTRATIONS = ("\n# Example", "\n# Test", "\nprint(")
_EXPRESSION_END = "\n\n"


class Rewrite(ModelOperator):
    """The class's name, in lower case, is also that of its template and of its entry in `arms`."""

    screens: ClassVar[bool] = False

    def __init__(self, prompts: Prompts, model_number: int) -> None:
        self.arm = type(self).name
        self.name = f"{self.arm}/{model_number + 1}" if model_number else self.arm
        self.model_number = model_number
        self.in_search = self.arm in prompts.task.arms
        self.in_screen = self.screens and self.in_search and not model_number
        self.prompts, self.program = prompts, prompts.program
        self._heat = 0.0
        start = Candidate(START, self.program.genome(self.program.start), Evaluation(0))
        # So that a broken template fails before any query.
        self.sample = prompts.render(
            self.arm, self.program.blocks[0], [start] * self.arity, "x", Random(0)
        )

    def open(self) -> None:
        """Now that its model is open, it may turn out not to suit that."""

    def note_repeat(self, repeated: bool) -> None:
        """It runs hotter the more of its recent replies behaved like an earlier program."""
        self._heat = HEAT_MEMORY * self._heat + (1 - HEAT_MEMORY) * repeated

    def question(self, query: Query, parents: Sequence[Candidate]) -> Question:
        rng, blocks = Random(query.seed), self.program.blocks
        versions = [self.program.files(parent.genome) for parent in parents]
        files = versions[0] if versions else self.program.start
        block = rng.choice(self.blocks(versions) or blocks) if len(blocks) > 1 else blocks[0]
        variables = block.language.variables(block.code(files) if parents else block.outline)
        focus = _focus(variables, 0.7 if self.prompts.task.tune else 0.5, rng)
        prompt = self.prompts.render(self.template(block, versions), block, parents, focus, rng)
        request = Request(prompt, query.seed, 0, heat=self._heat)
        return self.pose(request, block, versions or [files], focus, rng)

    def blocks(self, versions: Sequence[Files]) -> Sequence[Block]:
        """Those that are most worth rewriting, given the parents; none if any will do."""
        return ()

    def template(self, block: Block, versions: Sequence[Files]) -> str:
        return self.arm

    def pose(
        self, request: Request, block: Block, versions: Sequence[Files], focus: str, rng: Random
    ) -> Question:
        """Gives the request its room and any prefill, and pairs it with its parser."""
        request = self._with_room(request, block, versions)

        def read(reply: Reply) -> Genome:
            if reply.cut_off and _EXPRESSION_END in request.stop and block.is_python:
                return self.finished(request.prefill, reply, block, versions[0])
            return self.program.genome(Reader(versions[0], self.program.blocks, block).read(reply))

        return Question(request, read)

    def finished(self, prefill: str, reply: Reply, block: Block, files: Files) -> Genome:
        """The program whose formula the reply goes on with."""
        return self.program.genome(block.replaced(files, continuations.finished(prefill, reply)))

    def _with_room(self, request: Request, block: Block, versions: Sequence[Files]) -> Request:
        model, is_first = self.model, block is self.program.blocks[0]
        opening = (self.prompts.task.opening if is_first else "") or block.lone_function
        expression = opening.rstrip().rpartition("\n")[2].lstrip().startswith("return")
        longest = max(map(len, [block.start, *map(block.code, versions)]))
        if not model.begins_replies or "```" in block.start or block.language.is_prose:
            return replace(request, max_tokens=model.max_tokens(1024 + longest // 2))
        ends: tuple[str, ...]
        if expression:
            spare = 32 if block.is_python else 96  # only Python can be finished if it is cut off
            room, ends = spare + (longest - len(opening)) // 2, (_EXPRESSION_END,)
        else:
            room = (384 if block.start else 1024) + longest // 2
            ends = _DEMONSTRATIONS if block.lone_function else ()
        return replace(
            request,
            max_tokens=model.max_tokens(max(room, 32)),
            prefill=(block.fence + opening).rstrip(),
            stop=("\n```", *ends),
        )


def _focus(variables: Sequence[str], pairs: float, rng: Random) -> str:
    """A variable, or with chance `pairs` two, to point at, so that replies to one parent differ."""
    if len(variables) > 1 and rng.random() < pairs:
        return rng.choice([" - ", " - ", " * ", " / "]).join(rng.sample(variables, 2))
    return rng.choice(variables or [""])
