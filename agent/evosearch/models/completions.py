"""Has a model write a free-form answer to a few-shot prompt."""

from collections.abc import Sequence
from dataclasses import dataclass

from evosearch.models.base import (
    Answer,
    CutOff,
    Model,
    Prompt,
    Reply,
    token_bound,
    without_reasoning,
)


@dataclass
class Completions:
    model: Model
    room: int
    stop: tuple[str, ...] = ()
    may_think: bool = False  # otherwise a reply that fills its room is longer than any answer
    method: str = "generated answers"
    batch: int = 1

    async def read(self, prompts: Sequence[Prompt], room: int) -> Reply:
        [prompt] = prompts
        reply = await self.model.complete(prompt, room, self.stop)
        if self.may_think and reply.cut_off:
            answer = without_reasoning(reply.text).strip()
            if not any(stop in answer for stop in self.stop):
                raise CutOff(reply)
        return reply

    def bound(self, prompts: Sequence[Prompt]) -> Answer:
        return Answer(sum(map(token_bound, prompts)), len(prompts) * self.room)
