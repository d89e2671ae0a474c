"""Scores labels on vLLM and llama.cpp, which give the log-probability of any next token."""

import asyncio
import sys
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from itertools import product
from typing import Any, Self

from evosearch.models.base import Answer, LabelScores, Prompt, token_bound
from evosearch.models.control_tokens import escaped
from evosearch.models.labels import LabelTree, probes
from evosearch.models.remote.responses import Rejected, usage_of

Post = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any]]]
Tokenize = Callable[[Prompt], Awaitable[list[int]]]
Row = dict[int, float]  # log-probabilities by token


class TokenLabels(ABC):
    method = "label log-probabilities"
    room = 0
    most_tokens: int  # that one request can ask about
    most_prompts: int  # in one call

    def __init__(self, post: Post, tokenize: Tokenize, tree: LabelTree) -> None:
        self._post = post
        self._tokenize = tokenize
        self._tree = tree
        most = self.most_tokens
        groups = (tree.tokens[n : n + most] for n in range(0, len(tree.tokens), most))
        # One request for each group of tokens, about the forks at which any of them can follow.
        self._requests = [
            (tokens, [path for path, nexts in tree.forks.items() if set(nexts) & set(tokens)])
            for tokens in groups
        ]
        self.batch = max(1, min(64, self.most_prompts // len(tree.forks)))

    @classmethod
    async def tried(
        cls, post: Post, tokenize: Tokenize, prompt: Prompt, labels: Sequence[str]
    ) -> Self:
        """Raises Rejected on an older server, which ignores the fields."""
        tree = LabelTree(*await asyncio.gather(*map(tokenize, probes(prompt, labels))))
        reader = cls(post, tokenize, tree)
        await reader._log_probs([tree.tokens[:1]], tree.tokens[: cls.most_tokens])
        return reader

    async def read(self, prompts: Sequence[Prompt], room: int) -> LabelScores:
        forks = self._tree.forks
        starts: Sequence[Any] = [escaped(prompt) for prompt in prompts if isinstance(prompt, str)]
        if any(forks) or not starts:
            starts = await asyncio.gather(*map(self._tokenize, prompts))
        found: defaultdict[tuple[int, tuple[int, ...]], Row] = defaultdict(dict)
        read = written = 0
        for tokens, paths in self._requests:
            places = list(product(range(len(prompts)), paths))
            asked = [
                [*starts[item], *path] if any(forks) else starts[item] for item, path in places
            ]
            usage, rows = await self._log_probs(asked, tokens)
            read, written = read + usage.prompt_tokens, written + usage.completion_tokens
            for place, row in zip(places, rows, strict=True):
                found[place] |= row
        logits = [
            [[found[item, path][token] for token in nexts] for item in range(len(prompts))]
            for path, nexts in forks.items()
        ]
        return LabelScores(read, written, self._tree.log_probs(logits))

    def bound(self, prompts: Sequence[Prompt]) -> Answer:
        each = sum(len(paths) for _, paths in self._requests)
        return Answer(each * sum(map(token_bound, prompts)), each * len(prompts))

    @abstractmethod
    async def _log_probs(
        self, prompts: Sequence[Any], tokens: list[int]
    ) -> tuple[Answer, list[Row]]:
        """Of `tokens`, after each prompt, which is text or tokens."""


class VllmLabels(TokenLabels):
    most_tokens, most_prompts = 128, 1024

    async def _log_probs(
        self, prompts: Sequence[Any], tokens: list[int]
    ) -> tuple[Answer, list[Row]]:
        body = {
            "prompt": prompts,
            "max_tokens": 1,
            "temperature": 0,
            "logprobs": 1,
            "logprob_token_ids": tokens,
            "return_tokens_as_token_ids": True,
        }
        reply = await self._post("/completions", body)
        try:
            choices = sorted(reply["choices"], key=lambda choice: choice["index"])
            tops = [choice["logprobs"]["top_logprobs"][0] for choice in choices]
            rows = [{token: top[f"token_id:{token}"] for token in tokens} for top in tops]
        except LookupError, TypeError:
            raise Rejected("the server ignored logprob_token_ids", 200, "") from None
        return usage_of(reply, Answer(0, len(prompts))), rows


class LlamaCppLabels(TokenLabels):
    """It lists only the likeliest tokens, and one that is not among them gets the least that is."""

    most_tokens, most_prompts = sys.maxsize, 1
    LISTED = 512

    async def _log_probs(
        self, prompts: Sequence[Any], tokens: list[int]
    ) -> tuple[Answer, list[Row]]:
        rows, read = [], 0
        for prompt in prompts:  # its usage counts only the first of a batch
            body = {"prompt": prompt, "max_tokens": 1, "temperature": 0, "logprobs": self.LISTED}
            reply = await self._post("/completions", body)
            try:
                tops = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
                listed = {top["id"]: top["logprob"] for top in tops}
                least = min(listed.values())
            except LookupError, TypeError, ValueError:
                raise Rejected("the server gave no log-probabilities", 200, "") from None
            rows.append({token: listed.get(token, least) for token in tokens})
            read += usage_of(reply, Answer(0, 1)).prompt_tokens
        return Answer(read, len(prompts)), rows
