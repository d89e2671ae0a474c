"""Tunes a program's constants with CMA-ES, since models are poor at finding good numbers."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from evosearch.evolution.candidate import FAILED, Candidate, Evaluation
from evosearch.evolution.memo import TUNING_EVALUATIONS, Memo
from evosearch.execution.pruner import Pruner
from evosearch.programs.code.program import Program
from evosearch.programs.code.source import Files
from evosearch.programs.scoring import Scorer
from evosearch.programs.tuning.constants import Constant, constants_of, substituted, written

Floats = NDArray[np.float64]

POPULATION = 8
PATIENCE = 2  # generations without a gain
# Roughly in a constant's logarithm. Only a program that leads gets past the first.
STEPS = (1.5, 0.7, 0.3, 0.1, 0.02)
SETTLED = 0.15  # of a step, for a constant that was tuned in an ancestor


class Tuner:
    """Decides which programs are tuned, and for how long."""

    def __init__(
        self, scorer: Scorer, program: Program, memo: Memo, evaluations: int, queries: int
    ) -> None:
        self._scorer = scorer
        self._program = program
        self._cap = evaluations
        self._queries = queries
        self._told = 0
        self._memo = memo
        self._settled: set[str] = set()

    def tell(self, candidate: Candidate) -> None:
        self._told += candidate.id > 0
        if candidate.evaluation.improved:
            constants = constants_of(self._program.files(candidate.genome), self._program.languages)
            self._settled.update(c.text for c in constants if len(c.text) > 5)  # no model wrote it

    async def tune(
        self, files: Files, evaluation: Evaluation, leader: Callable[[], Evaluation]
    ) -> Evaluation:
        """The evaluation of the best variant found, which may be the program itself."""
        if not (constants := constants_of(files, self._program.languages)):
            return evaluation
        climb = _Climb(self._scorer, files, constants, evaluation)
        free = [constant.text not in self._settled for constant in constants]
        scales = np.where(free, min(3 / max(sum(free), 1), 1), SETTLED)
        for step in STEPS:
            climb.restart(step * scales)
            idle = 0
            while idle < PATIENCE and self._take(POPULATION, climb.best, leader()):
                idle = 0 if await climb.generation(leader()) else idle + 1 + climb.flat
            if climb.best.utility <= leader().utility:
                break
        if climb.best.partial and climb.files is not files and self._take(1, climb.best, leader()):
            climb.best = await self._scorer.score(climb.files)
        if climb.best.partial or climb.best.merit <= evaluation.merit:
            return evaluation
        return replace(climb.best, improved=self._program.genome(climb.files))

    def _take(self, trials: int, best: Evaluation, leader: Evaluation) -> bool:
        """The cap is spread over the queries, and a promising program may borrow ahead."""
        ahead = 0.2 if best.utility > leader.utility else 0 if best.partial else 0.02
        if (used := self._memo.get(TUNING_EVALUATIONS, 0) + trials) > self._cap * min(
            self._told / self._queries + ahead, 1
        ):
            return False
        self._memo[TUNING_EVALUATIONS] = used
        return True


class _Climb:
    """A constant is `unit * sinh(x)`: a step in x scales it, and a long one changes its sign."""

    def __init__(
        self, scorer: Scorer, files: Files, constants: list[Constant], evaluation: Evaluation
    ) -> None:
        self.files, self.best = files, evaluation
        self._scorer = scorer
        self._original = files
        self._constants = constants
        values = np.array([constant.value for constant in constants])
        self._units = np.where(values > 0, values / 2, 4)
        self._point = np.arcsinh(values / self._units)
        self._keep_whole = False
        self.flat = False  # whether the last generation all scored alike

    def restart(self, steps: Floats) -> None:
        from cmaes import CMA  # slow to import, and most runs do not tune

        self._origin, self._steps = self._point, steps
        seed = crc32(repr(self.files).encode())
        self._cma = CMA(np.zeros(len(steps)), 1, seed=seed, population_size=POPULATION)

    async def generation(self, leader: Evaluation) -> bool:
        """Whether it brought a gain. Trials that will not beat the best so far are cut short."""
        rival = self.best if self.best.utility > leader.utility and self.best.behaviour else leader
        pruner = Pruner(rival.behaviour) if rival.behaviour else None
        draws = [self._cma.ask() for _ in range(POPULATION)]
        points = [np.clip(self._origin + self._steps * draw, -20, 20) for draw in draws]
        variants = list(map(self._variant, points))
        results = await asyncio.gather(*(self._scorer.score(files, pruner) for files in variants))
        self.flat = len({result.utility for result in results}) == 1
        # Ranks, since CMA-ES uses no more, and a failure has no finite score.
        order = sorted(range(POPULATION), key=lambda n: -results[n].utility)
        self._cma.tell([(draws[n], rank) for rank, n in enumerate(order)])
        if results[best := order[0]].utility > self.best.utility:
            self.best, self.files, self._point = results[best], variants[best], points[best]
            return True
        retry = results[best].utility == FAILED and not self._keep_whole
        self._keep_whole |= retry  # a fraction may be what broke them all
        return retry

    def _variant(self, point: Floats) -> Files:
        values = zip(self._constants, self._units * np.sinh(point), strict=True)
        texts = [written(c, value, c.whole and self._keep_whole) for c, value in values]
        return substituted(self._original, self._constants, texts)
