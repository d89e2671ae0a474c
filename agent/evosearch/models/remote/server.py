"""Calls a model on any OpenAI-compatible server, using vLLM's and llama.cpp's extensions."""

import asyncio
import logging
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evosearch.errors import RunError, TaskError
from evosearch.models import control_tokens
from evosearch.models.base import (
    Answer,
    Overflow,
    PrefillIgnored,
    Prompt,
    Reader,
    Reply,
    Request,
    Unavailable,
    check_length,
    messages_of,
    token_bound,
)
from evosearch.models.remote.endpoint import OPENAI_URL, TOKENIZE, Endpoint
from evosearch.models.remote.generated_labels import GeneratedLabels
from evosearch.models.remote.load_balancer import LoadBalancer
from evosearch.models.remote.responses import Rejected, content_of, has_reasoning, usage_of
from evosearch.models.remote.token_labels import LlamaCppLabels, VllmLabels
from evosearch.task import ModelSettings

log = logging.getLogger(__name__)

# Fields that some models reject, and what to send in their place.
_SUBSTITUTES = {"max_tokens": "max_completion_tokens"} | dict.fromkeys(
    ["temperature", "seed", "stop"]
)
_TOO_MANY = re.compile(
    r"(?i)max\w*tokens.{0,80}(too large|at most|(less|greater) than|exceed|maximum|range|[<>])"
)
_TOO_FEW = "Could not finish the message"
# How a reply starts, where the rest of one that we began would not.
_NEW_TURN = re.compile(r"\s*(```\w|<think>)|[A-Z][a-z']*[ ,!:]|(def|import|from) ")
_LEAST_ROOM = 512


class Server:
    def __init__(
        self, settings: ModelSettings, concurrency: int, endpoints: Sequence[Endpoint] = ()
    ) -> None:
        self.continues = False
        self._settings = settings
        self._concurrency = concurrency
        self._balancer = LoadBalancer(
            endpoints or [Endpoint(url, settings) for url in settings.urls or [OPENAI_URL]]
        )
        self._vllm = self._llama_cpp = self._tokenizes = False
        self._rejected: set[str] = set()
        self._longest_reply = sys.maxsize

    async def open(self) -> None:
        answers = await asyncio.gather(*map(self._owner, self._balancer.endpoints))
        absent = [a for a in answers if isinstance(a, Unavailable) and a.status is None]
        if len(absent) == len(answers):
            raise RunError(f"{absent[0]}. Is the server running at model.base_url?")
        owners = {answer for answer in answers if isinstance(answer, str)}
        if len(owners) > 1:
            raise TaskError(f"model.base_url lists servers of different kinds: {sorted(owners)}")
        self._vllm = self.continues = "vllm" in owners
        self._llama_cpp = "llamacpp" in owners

    async def generate(self, request: Request) -> Reply:
        messages = self._messages(request.prompt)
        temperature = request.temperature(self._settings.temperature)
        body: dict[str, Any] = {"temperature": temperature, "seed": request.seed}
        if request.prefill:
            messages.append({"role": "assistant", "content": self._as_text(request.prefill)})
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        if request.stop:
            body["stop"] = request.stop
        if request.pattern and self._vllm:
            body["structured_outputs"] = {"regex": request.pattern}
        raw = await self._chat(body | {"messages": messages, "max_tokens": request.max_tokens})
        reply = self._reply(raw, request.prompt + request.prefill, request.max_tokens)
        if request.prefill and (has_reasoning(raw) or _NEW_TURN.match(reply.text)):
            raise PrefillIgnored("the server does not continue a reply that evo begins", reply)
        return replace(reply, text=request.prefill + reply.text)

    async def complete(self, prompt: Prompt, max_tokens: int, stop: tuple[str, ...]) -> Reply:
        if not self._tokenizes:  # a stop string could end its thinking
            return (await self._answer(prompt, max_tokens, {}))[0]
        body = {"prompt": await self._tokenize(prompt), "max_tokens": max_tokens, "stop": stop}
        raw = await self._post("/completions", body | {"temperature": 0})
        return self._reply(raw, prompt, max_tokens)

    async def label_reader(self, prompt: Prompt, labels: Sequence[str]) -> Reader:
        with suppress(Rejected):
            if self._vllm:
                return await VllmLabels.tried(self._post, self._tokenize, prompt, labels)
            if self._llama_cpp and isinstance(prompt, str):
                return await LlamaCppLabels.tried(self._post, self._tokenize, prompt, labels)
        return GeneratedLabels(self._answer, labels, self._settings.max_tokens)

    async def fits(self, prompt: Prompt) -> bool:
        with suppress(Rejected):  # a proxy may hide /tokenize
            self._tokenizes = self._vllm and bool(await self._tokenize(prompt))
        return self._tokenizes

    def text_of(self, prompt: Prompt) -> str:
        if isinstance(prompt, str):
            return prompt
        return "".join(f"{role}: {content}\n\n" for role, content in prompt) + "assistant:"

    async def close(self) -> None:
        for endpoint in self._balancer.endpoints:
            await endpoint.close()

    async def _owner(self, endpoint: Endpoint) -> str | Unavailable:
        """Which software the server says that it is, or why it cannot be reached."""
        try:
            listed = (await endpoint.request("/models")).get("data") or []
        except Rejected as error:
            if error.status == 401:
                raise
            listed = []  # not every server lists its models
        except Unavailable as error:
            return error
        models = [model for model in listed if isinstance(model, dict)]
        names = [model.get("id") for model in models if model.get("owned_by") == "vllm"]
        if names and self._settings.name not in names:
            raise TaskError(f"{endpoint.url} serves {names[0]}, not {self._settings.name}")
        llama_cpp = any(model.get("owned_by") == "llamacpp" for model in models)
        return "vllm" if names else "llamacpp" if llama_cpp else "other"

    async def _answer(
        self, prompt: Prompt, max_tokens: int, fields: dict[str, Any]
    ) -> tuple[Reply, dict[str, Any]]:
        """The likeliest reply to a chat, and that reply as it came."""
        body = {"messages": self._messages(prompt), "max_tokens": max_tokens, "temperature": 0}
        raw = await self._chat(body | {"seed": 0} | fields)
        return self._reply(raw, prompt, max_tokens), raw

    async def _chat(self, body: dict[str, Any]) -> dict[str, Any]:
        if self._vllm and self._concurrency > 1:
            # Such a run does not repeat anyway, and on a CPU vLLM 0.32 dies when it has to split
            # a seeded prompt across batches.
            del body["seed"]
        return await self._fitted(body | self._settings.extra_body)

    def _messages(self, prompt: Prompt) -> list[dict[str, str]]:
        return [turn | {"content": self._as_text(turn["content"])} for turn in messages_of(prompt)]

    def _as_text(self, text: str) -> str:
        """vLLM and llama.cpp take a control token's name for that token, wherever it stands."""
        return control_tokens.escaped(text) if self._vllm or self._llama_cpp else text

    def _reply(self, raw: dict[str, Any], prompt: Prompt, room: int) -> Reply:
        text, cut_off = content_of(raw)
        usage = usage_of(raw, Answer(token_bound(prompt), room)).usage
        return Reply(text=control_tokens.restored(text), cut_off=cut_off, **usage)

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
                return await self._balancer.request(path, {"model": self._settings.name, **fields})
            except Rejected as error:
                if _TOO_FEW in error.detail:  # the same news as a reply that is cut off
                    return {"choices": [{"finish_reason": "length"}]}
                words = re.findall(r"\w+", error.detail)
                field = next((w for w in words if w in _SUBSTITUTES and w in fields), None)
                if not field or error.status not in (400, 422) or _TOO_MANY.search(error.detail):
                    raise
                if field not in self._rejected:
                    instead = _SUBSTITUTES[field] or "none"
                    log.warning("The server rejects %s; sending %s.", field, instead)
                    self._rejected.add(field)

    async def _tokenize(self, prompt: Prompt) -> list[int]:
        body: dict[str, Any]
        if isinstance(prompt, str):
            text = self._as_text(prompt)
            body = {"content": text, "add_special": True} if self._llama_cpp else {"prompt": text}
        else:
            body = {
                "messages": self._messages(prompt),
                "add_generation_prompt": prompt[-1].role != "assistant",
                "chat_template_kwargs": {"enable_thinking": False},
            }
        reply = await self._post(TOKENIZE, body)
        check_length(len(reply["tokens"]), reply.get("max_model_len") or sys.maxsize)
        return list(reply["tokens"])
