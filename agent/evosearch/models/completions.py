"""Free-form answers to few-shot prompts."""

from collections.abc import Sequence
from dataclasses import dataclass

from evosearch.models.base import Answer, Model, Prompt, Reply, finished_thinking, token_bound


@dataclass
class Completions:
    model: Model
    max_tokens: int
    stop: tuple[str, ...] = ()
    may_think: bool = False
    method: str = "generated answers"
    batch: int = 1

    async def read(self, prompts: Sequence[Prompt]) -> Reply:
        [prompt] = prompts
        reply = await self.model.complete(prompt, self.max_tokens, self.stop)
        return finished_thinking(reply) if self.may_think else reply

    def bound(self, prompts: Sequence[Prompt]) -> Answer:
        return Answer(sum(map(token_bound, prompts)), len(prompts) * self.max_tokens)
