"""A model behind any OpenAI-compatible server, using vLLM's extensions where they are offered."""

import asyncio
import logging
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle
from typing import Any

from evosearch.errors import RunError, TaskError
from evosearch.models.base import (
    Answer,
    Failed,
    LabelScores,
    Overflow,
    Reply,
    Request,
    Unavailable,
    token_bound,
    without_reasoning,
)
from evosearch.models.http import Endpoint, Rejected
from evosearch.models.labels import LabelTree, probes
from evosearch.task import ModelSettings

log = logging.getLogger(__name__)

# Fields that some models reject, and what to send in their place.
_SUBSTITUTES = {"max_tokens": "max_completion_tokens", "temperature": None, "seed": None}
_TOO_MANY = re.compile(r"max_\w*tokens.{0,80}(too large|at most|less than|exceed|maximum|range)")
_LEAST_ROOM = 512
_MOST_UNLABELLED = 64
_MOST_LABEL_TOKENS = 128  # vLLM's limit on logprob_token_ids
_MOST_PROMPTS = 1024  # and on one request
_LABEL_REPLY_TOKENS = 32
_NOT_CHOSEN = -20.0


class Server:
    def __init__(self, settings: ModelSettings, concurrency: int) -> None:
        self.continues = False
        self.scoring = "generated labels"
        self.batch = 1
        self._settings = settings
        self._concurrency = concurrency
        self._endpoint = Endpoint(settings)
        self._vllm = False
        self._rejected: set[str] = set()
        self._longest_reply = sys.maxsize
        self._ever_labelled = False
        self._unlabelled: list[str] = []  # the replies before the first that named a label
        self._labels: Sequence[str] = ()
        self._tree: LabelTree | None = None

    async def open(self) -> None:
        try:
            listed = (await self._endpoint.request("/models")).get("data") or []
        except Rejected as error:
            if error.status == 401:
                raise
            listed = []  # not every server lists its models
        except Unavailable as error:
            if error.status is None:
                raise RunError(f"{error}. Is the server running at model.base_url?") from None
            listed = []  # it is there, and requests will wait for it
        models = (model for model in listed if isinstance(model, dict))
        names = [model.get("id") for model in models if model.get("owned_by") == "vllm"]
        if names and self._settings.name not in names:
            raise TaskError(f"{self._endpoint.url} serves {names[0]}, not {self._settings.name}")
        self._vllm = self.continues = bool(names)

    async def generate(self, request: Request) -> Reply:
        return await self._chat(request, self._settings.temperature)

    async def learn_labels(self, prompt: str, labels: Sequence[str]) -> None:
        self._labels = labels
        if not self._vllm:
            return
        try:
            tree = LabelTree(*await self._tokenize(probes(prompt, labels)))
            if len(tree.tokens) <= _MOST_LABEL_TOKENS:
                # Older servers ignore the fields, so try them on one token.
                await self._label_logits([tree.tokens[:1]], tree.tokens)
                batch = max(1, min(64, _MOST_PROMPTS // len(tree.forks)))
                self._tree, self.scoring, self.batch = tree, "label log-probabilities", batch
        except Rejected:
            return

    async def score(self, prompts: Sequence[str]) -> LabelScores:
        if self._tree is None:
            [prompt] = prompts
            return await self._generate_label(prompt)
        forks = self._tree.forks
        asked: Sequence[str | list[int]] = prompts
        if any(forks):
            asked = [[*tokens, *path] for tokens in await self._tokenize(prompts) for path in forks]
        usage, rows = await self._label_logits(asked, self._tree.tokens)
        logits = [[row[t] for t in nexts] for row, nexts in zip(rows, cycle(forks.values()))]
        starts = range(0, len(logits), len(forks))
        log_probs = [self._tree.log_probs(logits[at : at + len(forks)]) for at in starts]
        return LabelScores(usage.prompt_tokens, usage.completion_tokens, log_probs)

    def score_bound(self, prompts: Sequence[str]) -> Answer:
        tokens = sum(map(token_bound, prompts))
        if self._tree is None:
            return Answer(tokens, len(prompts) * (self._settings.max_tokens or _LABEL_REPLY_TOKENS))
        return Answer(tokens * len(self._tree.forks), len(prompts) * len(self._tree.forks))

    async def close(self) -> None:
        await self._endpoint.close()

    async def _chat(self, request: Request, temperature: float) -> Reply:
        messages = [{"role": "user", "content": request.prompt}]
        body: dict[str, Any] = {
            "messages": messages,
            "max_tokens": request.max_tokens,
            "temperature": temperature,
            "seed": request.seed,
        }
        if self._vllm and self._concurrency > 1:
            # Such a run does not repeat anyway, and on a CPU vLLM 0.32 dies when it has to split
            # a seeded prompt across batches.
            del body["seed"]
        if request.begun:
            messages.append({"role": "assistant", "content": request.begun})
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        if request.stop:
            body["stop"] = request.stop
        if request.pattern and self._vllm:
            body["structured_outputs"] = {"regex": request.pattern}
        reply = await self._fitted(body | self._settings.extra_body)
        text, cut_off = _content(reply)
        bound = Answer(token_bound(request.prompt + request.begun), request.max_tokens)
        usage = _usage(reply, bound)
        text = request.begun + self._endpoint.redact(text)
        return Reply(usage.prompt_tokens, usage.completion_tokens, text, cut_off)

    async def _fitted(self, body: dict[str, Any]) -> dict[str, Any]:
        """Ask for a shorter reply for as long as its length may be what the server objects to."""
        room = min(body["max_tokens"], self._longest_reply)
        while True:
            try:
                return await self._post("/chat/completions", body | {"max_tokens": room})
            except (Overflow, Rejected) as error:
                too_many = isinstance(error, Rejected) and _TOO_MANY.search(error.detail)
                if room <= _LEAST_ROOM or not (too_many or isinstance(error, Overflow)):
                    raise
                room //= 2
                if too_many and room < self._longest_reply:
                    log.warning("The server rejects so long a reply; asking for %d tokens.", room)
                    self._longest_reply = room

    async def _post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        """Send `body`, less the fields that this server has been seen to reject."""
        while True:
            renamed = {_SUBSTITUTES[k] if k in self._rejected else k: v for k, v in body.items()}
            fields = {name: value for name, value in renamed.items() if name}
            try:
                return await self._endpoint.request(path, {"model": self._settings.name, **fields})
            except Rejected as error:
                words = re.findall(r"\w+", error.detail)
                field = next((w for w in words if w in _SUBSTITUTES and w in fields), None)
                if not field or error.status not in (400, 422) or _TOO_MANY.search(error.detail):
                    raise
                if field not in self._rejected:
                    instead = _SUBSTITUTES[field] or "none"
                    log.warning("The server rejects %s; sending %s.", field, instead)
                    self._rejected.add(field)

    async def _generate_label(self, prompt: str) -> LabelScores:
        if not self._ever_labelled and len(self._unlabelled) >= _MOST_UNLABELLED:
            raise RunError(f"no reply has named a label. The last: {self._unlabelled[-1]!r:.200}")
        request = Request(prompt, 0, self.score_bound([prompt]).completion_tokens)
        reply = await self._chat(request, temperature=0)
        text = without_reasoning(reply.text).casefold()
        if reply.cut_off and not text.strip():
            raise Failed(
                "the model ran out of tokens before its label: raise model.max_tokens", True
            )
        found = [
            (match.start(), -len(label), index)
            for index, label in enumerate(self._labels)
            if (match := re.search(rf"(?<!\w){re.escape(label.strip().casefold())}(?!\w)", text))
        ]
        chosen = min(found)[2] if found else None
        self._ever_labelled |= bool(found)
        if not self._ever_labelled:
            self._unlabelled.append(reply.text)
        row = [0.0 if index == chosen else _NOT_CHOSEN for index in range(len(self._labels))]
        return LabelScores(reply.prompt_tokens, reply.completion_tokens, [row])

    async def _tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        url = self._endpoint.url.removesuffix("/v1") + "/tokenize"
        replies = await asyncio.gather(*(self._post(url, {"prompt": text}) for text in texts))
        return [reply["tokens"] for reply in replies]

    async def _label_logits(
        self, prompts: Sequence[str | list[int]], tokens: list[int]
    ) -> tuple[Answer, list[dict[int, float]]]:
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
        except (LookupError, TypeError):
            raise Rejected("the server ignored logprob_token_ids", 200, "") from None
        return _usage(reply, Answer(0, len(prompts))), rows


def _content(reply: dict[str, Any]) -> tuple[str, bool]:
    """A chat reply's text, which may be missing or in parts, and whether it was cut off."""
    text, choice = "", {}
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        choice = dict(reply["choices"][0])
        content = choice["message"]["content"]
        text = content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
    # JSON admits lone surrogates, which no file does.
    return text.encode(errors="replace").decode(), choice.get("finish_reason") == "length"


def _usage(reply: dict[str, Any], bound: Answer) -> Answer:
    """What the server says that it used, or else the most that it can have."""
    usage = reply.get("usage") or {}
    prompt, completion = usage.get("prompt_tokens"), usage.get("completion_tokens")
    return Answer(
        prompt if isinstance(prompt, int) else bound.prompt_tokens,
        completion if isinstance(completion, int) else bound.completion_tokens,
    )
