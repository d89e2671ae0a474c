"""Defines what every model can do, the requests and replies, and the ways that a call fails."""

import re
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, NamedTuple, Protocol

from evosearch.errors import RunError


class Message(NamedTuple):
    role: str
    content: str


Chat = tuple[Message, ...]
Prompt = str | Chat  # text to go on with, or a chat to answer

# What the prompts being sent begin with, so that they can go to a server that has it cached.
PREFIX: ContextVar[object] = ContextVar("prefix", default=None)

_END_OF_THINKING = re.compile(r"</think>(?![\"'])")
_FENCE = re.compile(r"(?m)^[ \t]*```")

MAX_HEATED = 1.2  # above this temperature, replies break more often than they differ


@dataclass(frozen=True, slots=True)
class Request:
    prompt: str
    seed: int
    max_tokens: int
    prefill: str = ""  # the reply's first words; only for a model that `continues`
    stop: tuple[str, ...] = ()  # servers take at most four
    pattern: str | None = None  # a regular expression for the rest, kept where that is possible
    heat: float = 0  # from 0 to 1: how much further to stray from the likeliest reply

    def temperature(self, base: float) -> float:
        return max(base, min(base * (1 + self.heat), MAX_HEATED))


@dataclass(frozen=True)
class Answer:
    """What a request used. The completion includes any thinking, shown or not."""

    prompt_tokens: int
    completion_tokens: int
    _: KW_ONLY
    cached_tokens: int = 0  # of the prompt's, those read from the server's cache
    cache_write_tokens: int = 0  # and those written to it
    dollars: float | None = None  # if the server says what it charged

    @property
    def usage(self) -> dict[str, Any]:
        """These fields alone, for making another kind of answer."""
        return {field.name: getattr(self, field.name) for field in fields(Answer)}


@dataclass(frozen=True)
class Reply(Answer):
    text: str  # with the prefill, without the stop string
    cut_off: bool


@dataclass(frozen=True)
class LabelScores(Answer):
    log_probs: list[list[float]]  # [prompt][label], normalised over the labels


NOT_CHOSEN = -20.0  # stands in for a label's log-probability where the model gives none


class Failed(RunError):
    """A request came to nothing."""

    def __init__(self, message: str, billed: Answer | bool = False) -> None:
        super().__init__(message)
        self.billed = billed  # what it used all the same; True if that is not known


class Declined(Failed):
    """The model will not take this prompt: it is too long, or a filter stopped it."""


class Overflow(Declined):
    """A prompt is longer than the model's context."""


class CutOff(Failed):
    """The model ran out of tokens before its answer. That is never a wrong answer."""

    def __init__(self, reply: Reply) -> None:
        super().__init__("the model ran out of tokens before its answer", reply)


class PrefillIgnored(Failed):
    """The server started a new turn, where it was asked to continue a reply that we began."""


class Unavailable(Failed):
    """The server failed in a way that may pass."""

    def __init__(
        self,
        message: str,
        status: int | None = None,
        retry_after: float | None = None,
        billed: Answer | bool = False,
    ) -> None:
        super().__init__(message, billed)
        self.status = status  # None if no server answered
        self.retry_after = retry_after


class Reader(Protocol):
    """A way of getting a model's answers to few-shot prompts."""

    method: str  # in words
    batch: int  # the most prompts for one call of `read`
    room: int  # the tokens that an answer should need; 0 if the model writes none

    async def read(self, prompts: Sequence[Prompt], room: int) -> LabelScores | Reply:
        """Raises CutOff if the model needs more than `room` tokens to get to its answer."""

    def bound(self, prompts: Sequence[Prompt]) -> Answer:
        """The most tokens that `read` can use, given the reader's own `room`."""


class Model(Protocol):
    continues: bool  # whether it can go on with text, such as a reply that we began

    async def open(self) -> None:
        """Check that the model is there, without paying for it."""

    async def generate(self, request: Request) -> Reply: ...

    async def complete(self, prompt: Prompt, max_tokens: int, stop: tuple[str, ...]) -> Reply:
        """The likeliest reply."""

    async def label_reader(self, prompt: Prompt, labels: Sequence[str]) -> Reader:
        """The cheapest exact way to score `labels` after prompts that end as this one does."""

    async def fits(self, prompt: Prompt) -> bool:
        """Whether the prompt is known to fit the context. Raises Overflow if it is known not to."""

    def text_of(self, prompt: Prompt) -> str:
        """The prompt in the model's chat template, or as a transcript if that is unknown."""

    async def close(self) -> None: ...


def messages_of(prompt: Prompt) -> list[dict[str, str]]:
    chat = [Message("user", prompt)] if isinstance(prompt, str) else prompt
    return [message._asdict() for message in chat]


def token_bound(prompt: Prompt) -> int:
    """No tokenizer makes more tokens than bytes; the rest allows for a chat template."""
    return 80 + sum(len(message["content"].encode()) + 16 for message in messages_of(prompt))


def check_length(tokens: int, context: int) -> None:
    if tokens >= context:
        raise Overflow(f"a prompt has {tokens} tokens; the model's context is {context}")


def without_reasoning(text: str) -> str:
    """What follows a model's thinking, which is nothing if the thinking never ended."""
    for end in reversed(list(_END_OF_THINKING.finditer(text))[-8:]):
        before, after = text[: end.start()], text[end.end() :]
        if not all(len(_FENCE.findall(side)) % 2 for side in (before, after)):  # else it is code
            text = after
            break
    return "" if text.lstrip().startswith("<think>") else text
