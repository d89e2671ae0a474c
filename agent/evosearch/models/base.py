"""The interface that both back ends fill."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from evosearch.errors import RunError


@dataclass(frozen=True, slots=True)
class Request:
    prompt: str
    seed: int
    max_tokens: int
    begun: str = ""  # the reply's first words; only for a model that `continues`
    stop: tuple[str, ...] = ()  # servers take at most four
    pattern: str | None = None  # a regular expression for the rest, kept where that is possible


@dataclass(frozen=True, slots=True)
class Answer:
    prompt_tokens: int
    completion_tokens: int


@dataclass(frozen=True, slots=True)
class Reply(Answer):
    text: str  # with what was begun, without the stop string
    cut_off: bool


@dataclass(frozen=True, slots=True)
class LabelScores(Answer):
    log_probs: list[list[float]]  # [prompt][label], normalised over the labels


class Declined(RunError):
    """The model will not take this prompt: it is too long, or a filter stopped it."""


class Overflow(Declined):
    """A prompt is longer than the model's context."""


class Failed(RunError):
    """A request came to nothing."""

    def __init__(self, message: str, billed: bool = False) -> None:
        super().__init__(message)
        self.billed = billed  # it may have been served all the same


class Unavailable(Failed):
    """The server failed in a way that may pass."""

    def __init__(
        self,
        message: str,
        status: int | None = None,
        retry_after: float | None = None,
        billed: bool = False,
    ) -> None:
        super().__init__(message, billed)
        self.status = status  # None if no server answered
        self.retry_after = retry_after


class Model(Protocol):
    continues: bool  # whether it can go on with a reply that we began
    scoring: str  # how labels are scored, in words
    batch: int  # the most prompts that one call of `score` should get

    async def open(self) -> None:
        """Check that the model is there, without paying for it."""

    async def generate(self, request: Request) -> Reply: ...

    async def learn_labels(self, prompt: str, labels: Sequence[str]) -> None:
        """Prepare to score `labels` after prompts that end as this one does."""

    async def score(self, prompts: Sequence[str]) -> LabelScores:
        """How likely each label is to follow each prompt."""

    def score_bound(self, prompts: Sequence[str]) -> Answer:
        """The most tokens that `score` can use."""

    async def close(self) -> None: ...


def token_bound(text: str) -> int:
    """No tokenizer makes more tokens than bytes; the rest allows for a chat template."""
    return len(text.encode()) + 96


def without_reasoning(text: str) -> str:
    """What follows a model's thinking, which is nothing if the thinking never ended."""
    answer = re.split(r"</think>(?![\"'])", text)[-1]
    return "" if answer.lstrip().startswith("<think>") else answer
