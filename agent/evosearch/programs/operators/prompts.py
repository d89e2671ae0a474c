"""Fills in the template of a program operator's prompt."""

import re
from collections.abc import Sequence
from random import Random
from typing import Any

from evosearch.evolution.candidate import Candidate
from evosearch.execution.evaluator_process import REJECTED
from evosearch.plugins.templates import Template
from evosearch.programs.code.blocks import Block
from evosearch.programs.code.program import Program
from evosearch.task import ProgramTask

MAX_METRICS_SHOWN = 8


class Prompts:
    def __init__(self, task: ProgramTask, program: Program) -> None:
        self.program = program
        self.task = task
        self._templates = {arm: Template("program", arm, path) for arm, path in task.prompts}

    def render(
        self, arm: str, block: Block, parents: Sequence[Candidate], focus: str, rng: Random
    ) -> str:
        files = self.program.files(parents[0].genome) if parents else self.program.start
        before, after = block.frame(files).context
        shown = [*files.values(), *(block.code(self.program.files(p.genome)) for p in parents)]
        fence = "`" + max(["``", *re.findall("``+", "".join(shown))])  # longer than any inside
        return self._templates[arm].render(
            goal=self.task.goal.strip(),
            constraints={name: dict(bounds) for name, bounds in self.task.constraints.items()},
            language=block.language.tags[0],
            better="higher" if self.task.sign > 0 else "lower",
            file=block.file,
            fence=fence,
            files=files,
            before=before,
            after=after,
            outline=block.outline,
            parents=[self._shown(parent, block) for parent in parents],
            focus=focus,
            tuned=self.task.tune is not None,
            pick=rng.choice,
        )

    def _shown(self, parent: Candidate, block: Block) -> dict[str, Any]:
        evaluation, task = parent.evaluation, self.task
        withheld = (evaluation.error or "").startswith(REJECTED)
        named = [*task.constraints, *task.tie_breaks]
        metrics = sorted(evaluation.metrics.items(), key=lambda pair: pair[0] not in named)
        return {
            "code": block.code(self.program.files(parent.genome)),
            "score": f"{task.score_of(parent.utility):.6g}",
            "metrics": {name: f"{value:.4g}" for name, value in metrics[:MAX_METRICS_SHOWN]},
            "feedback": evaluation.feedback,
            "error": REJECTED if withheld else evaluation.error,
        }
