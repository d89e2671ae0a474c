"""Scores a set on the validation and test splits."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import compress
from typing import Any

from evosearch.evolution.budget import NOTHING, Cost
from evosearch.exemplars.data import Example, Splits
from evosearch.exemplars.grading import Grader
from evosearch.exemplars.metrics import Floats
from evosearch.exemplars.prompt import ExemplarSet
from evosearch.exemplars.prompt_scorer import PromptScorer, Response
from evosearch.exemplars.racing import balanced
from evosearch.task import ExemplarTask

CALIBRATION_ITEMS = 64  # of the validation split


class Holdout:
    def __init__(
        self, task: ExemplarTask, splits: Splits, scorer: PromptScorer, grader: Grader
    ) -> None:
        self._task = task
        self._splits = splits
        self._scorer = scorer
        self._grader = grader
        self._item_bounds = cache(self._bounds_with)
        # So that calibration sees the rare labels too.
        self._validation = [splits.validation[n] for n in balanced(grader.truth(splits.validation))]

    async def validate(self, exemplars: ExemplarSet) -> float:
        items = self._validation
        responses = [
            response
            for part in (items[:CALIBRATION_ITEMS], items[CALIBRATION_ITEMS:])
            for response in await self._scorer.responses(exemplars, part, "validation")
        ]
        offsets = await self._offsets(exemplars) if self._task.calibrate else None
        return self._grader.grade(*_answered(responses, items), offsets).score

    async def test(self, exemplars: ExemplarSet) -> tuple[float, dict[str, Any]]:
        """The score, and the readings that a comparison needs: as it is, and calibrated."""
        asked = await self._scorer.responses(exemplars, self._splits.test, "test")
        responses, items = _answered(asked, self._splits.test)
        grades = {False: self._grader.grade(responses, items, None)}
        findings: dict[str, Any] = {"scoring": self._scorer.reader.method}
        findings["left_out"] = [place for place, response in enumerate(asked) if response is None]
        calibrable = self._grader.offsets(responses, items) is not None
        if calibrable and (offsets := await self._offsets(exemplars)) is not None:
            grades[True] = self._grader.grade(responses, items, offsets)
            findings["offsets"] = dict(zip(self._splits.labels, offsets.tolist(), strict=True))
        own = self._task.calibrate and True in grades
        findings["readings"] = [
            {
                "calibrated": calibrated,
                "own": calibrated == own,
                "metrics": reading.scores,
                "credits": next(iter(reading.credits.values())).round(6).tolist(),
            }
            for calibrated, reading in grades.items()
        ]
        if (predicted := grades[own].predicted) is not None:
            names = [*self._splits.labels, None]  # the last is UNANSWERED
            pairs = Counter(zip(grades[own].truth.tolist(), predicted.tolist(), strict=True))
            findings["confusion"] = [[names[a], names[b], n] for (a, b), n in sorted(pairs.items())]
        return grades[own].score, findings

    def cost(self, validated: int, tested: int) -> Cost:
        """An estimate for so many sets, and for the zero-shot prompt on both splits."""
        validation, test = len(self._splits.validation), len(self._splits.test)
        shown = validated * validation + tested * test + min(validation, CALIBRATION_ITEMS)
        few_shot, zero_shot = self._item_bounds(self._scorer.reader.room)
        bound = NOTHING.plus(few_shot, shown).plus(zero_shot, validation + test)
        estimate = self._scorer.estimate(bound, shown + validation + test)
        # The last request must fit as it is reserved, which is more than it will cost.
        return estimate.plus(few_shot, self._scorer.reader.batch)

    def _bounds_with(self, room: int) -> list[Cost]:
        """For one item, with exemplars and without. They change only with the reader's `room`."""
        sample = self._splits.validation[:32]
        return [self._scorer.bound(shown, sample) for shown in (range(self._task.shots), ())]

    async def _offsets(self, exemplars: ExemplarSet) -> Floats | None:
        items = self._validation[:CALIBRATION_ITEMS]
        responses = await self._scorer.responses(exemplars, items, "validation")
        return self._grader.offsets(*_answered(responses, items))


def _answered(
    responses: Sequence[Response], items: Sequence[Example]
) -> tuple[list[Response], list[Example]]:
    kept = [response is not None for response in responses]
    return list(compress(responses, kept)), list(compress(items, kept))
