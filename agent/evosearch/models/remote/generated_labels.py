"""Scores labels on any chat server, by finding the label in the model's reply.

If the server gives log-probabilities, they say how near the other labels came.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import regex

from evosearch.errors import RunError
from evosearch.models.base import (
    NOT_CHOSEN,
    Answer,
    CutOff,
    LabelScores,
    Prompt,
    Reply,
    token_bound,
    without_reasoning,
)
from evosearch.models.remote.responses import Rejected

Ask = Callable[[Prompt, int, dict[str, Any]], Awaitable[tuple[Reply, dict[str, Any]]]]

REPLY_TOKENS = 32
MOST_UNLABELLED = 64
TOP = {"logprobs": True, "top_logprobs": 20}  # the most that OpenAI and Ollama allow
# One that goes on a word, in the scripts where a space would show the word's end.
_LETTER = r"[^\W_\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LEAD_IN = regex.compile(r"\W*((label|answer)\W*)?")


class GeneratedLabels:
    batch = 1

    def __init__(self, ask: Ask, labels: Sequence[str], max_tokens: int | None) -> None:
        self.method = "generated labels"
        self._ask = ask
        self._labels = [label.casefold() for label in labels]
        whole_label = rf"(?<!{_LETTER})\L<labels>(?!{_LETTER})"  # the longest is tried first
        self._named = regex.compile(whole_label, labels=self._labels)
        self.room = max_tokens or max(REPLY_TOKENS, *(len(label.encode()) for label in labels))
        self._room_is_fixed = max_tokens is not None
        self._fields: dict[str, Any] = TOP
        self._ever_labelled = False
        self._unlabelled: list[str] = []  # the replies before the first that named a label

    async def read(self, prompts: Sequence[Prompt], room: int) -> LabelScores:
        [prompt] = prompts
        if not self._ever_labelled and len(self._unlabelled) >= MOST_UNLABELLED:
            raise RunError(f"no reply has named a label. The last: {self._unlabelled[-1]!r:.200}")
        reply, raw = await self._reply(prompt, room)
        text = without_reasoning(reply.text).casefold()
        named = self._named.search(text)
        if reply.cut_off and not (named and self._is_final(named)):
            raise CutOff(reply)
        row = [NOT_CHOSEN] * len(self._labels)
        if named:
            self._ever_labelled = True
            row[self._labels.index(named[0])] = 0.0
            with suppress(LookupError, TypeError, ValueError):  # the server gave none
                row = self._log_probs(raw["choices"][0]["logprobs"]["content"], named[0])
                self.method = "generated labels, with their top log-probabilities"
        elif not self._ever_labelled:
            self._unlabelled.append(reply.text)
        return LabelScores(log_probs=[row], **reply.usage)

    def bound(self, prompts: Sequence[Prompt]) -> Answer:
        return Answer(sum(map(token_bound, prompts)), len(prompts) * self.room)

    def _is_final(self, label: regex.Match[str]) -> bool:
        """In a reply that was cut off, a label further on may be part of its reasoning."""
        return self._room_is_fixed or bool(_LEAD_IN.fullmatch(label.string, 0, label.start()))

    async def _reply(self, prompt: Prompt, room: int) -> tuple[Reply, dict[str, Any]]:
        if self._fields:
            with suppress(Rejected):
                return await self._ask(prompt, room, self._fields)
            self._fields = {}
        return await self._ask(prompt, room, {})

    def _log_probs(self, tokens: list[dict[str, Any]], chosen: str) -> list[float]:
        """At the token that begins the label. A label out of sight gets the least in sight."""
        texts = [token["token"].casefold() for token in tokens]
        begins = [
            bool(text.strip()) and "".join(texts[at : at + len(chosen)]).lstrip().startswith(chosen)
            for at, text in enumerate(texts)
        ]
        first = tokens[begins.index(True)]
        tops = [(top["token"].strip().casefold(), top["logprob"]) for top in first["top_logprobs"]]
        least = max(min(value for _, value in tops), NOT_CHOSEN + 1)  # which means none
        rivals = [(start, value) for start, value in tops if not chosen.startswith(start)]
        row = np.array(
            [
                max([least, *(value for start, value in rivals if label.startswith(start))])
                for label in self._labels
            ]
        ).clip(max=first["logprob"] - 0.01)
        row[self._labels.index(chosen)] = first["logprob"]
        return list(map(float, (row - np.logaddexp.reduce(row)).round(5)))
