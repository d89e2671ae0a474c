"""Loads a transformers model into this process, on CUDA if there is one."""

import asyncio
import logging
import sys
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import jinja2
import transformers

from evosearch.errors import TaskError, first_line
from evosearch.models.base import (
    Answer,
    LabelScores,
    Message,
    Prompt,
    Reader,
    Reply,
    Request,
    check_length,
    messages_of,
)
from evosearch.models.control_tokens import Encoder
from evosearch.models.labels import LabelTree, probes
from evosearch.models.local.decoding import Decoder, Decoding
from evosearch.models.local.hardware import fastest_device, fastest_dtype, keep_freed_memory
from evosearch.models.local.packed import PackedModel
from evosearch.models.local.scoring import score_labels
from evosearch.task import ModelSettings

log = logging.getLogger(__name__)

# The only thread that computes. Each one that does gets its own OpenMP team, and once the teams
# outnumber the cores they sleep between operations, and are slow to wake.
_THREAD: Executor = ThreadPoolExecutor(1, "model")


class Embedded:
    continues = True

    def __init__(self, settings: ModelSettings) -> None:
        model, self._tokenizer = _load(settings)
        self.packed = _THREAD.submit(_prepared, model).result()
        precision = str(model.dtype).removeprefix("torch.")
        log.info("%s runs in evo: device %s, precision %s.", settings.name, model.device, precision)
        self.encode = lru_cache(1024)(self._encode)  # a prompt is counted before it is scored
        self._encoder = Encoder(self._tokenizer)
        self._context: int = getattr(
            model.config.get_text_config(), "max_position_embeddings", sys.maxsize
        )
        self._temperature = settings.temperature
        self._decoder = Decoder(self.packed, self._tokenizer)
        self._batch: list[Decoding] = []
        self._stepping: asyncio.Future[None] | None = None

    async def open(self) -> None:
        """Loading was the check."""

    async def generate(self, request: Request) -> Reply:
        chat = (Message("user", request.prompt),)
        template = partial(self.text_of, thinking=not (request.prefill or request.pattern))
        tokens = self._fitting(self._encoder.chat(chat, template, request.prefill))
        return await self._decode(request, tokens, request.temperature(self._temperature))

    async def complete(self, prompt: Prompt, max_tokens: int, stop: tuple[str, ...]) -> Reply:
        return await self._decode(Request("", 0, max_tokens, stop=stop), self.encode(prompt), 0)

    async def label_reader(self, prompt: Prompt, labels: Sequence[str]) -> Reader:
        return _LabelLogits(self, LabelTree(*map(self.encode, probes(prompt, labels))))

    async def fits(self, prompt: Prompt) -> bool:
        return bool(self.encode(prompt))

    def text_of(self, prompt: Prompt, thinking: bool = False) -> str:
        if isinstance(prompt, str):
            return prompt
        try:
            text: str = self._tokenizer.apply_chat_template(
                messages_of(prompt),
                tokenize=False,
                add_generation_prompt=prompt[-1].role != "assistant",
                enable_thinking=thinking,
            )
        except (ValueError, jinja2.TemplateError) as error:
            raise TaskError(f"the model's chat template fails: {error!s:.200}") from None
        return text

    async def close(self) -> None:
        self.packed.closed = True
        if self._stepping:
            self._stepping.cancel()
        _THREAD.submit(self.encode.cache_clear).result()  # behind any pass that is under way

    async def _decode(self, request: Request, prompt: list[int], temperature: float) -> Reply:
        room = min(request.max_tokens, self._context - len(prompt))
        self._batch.append(
            decoding := Decoding(replace(request, max_tokens=room), prompt, temperature)
        )
        try:
            while decoding.reply is None:
                if self._stepping is None or self._stepping.done():
                    self._stepping = asyncio.ensure_future(self._step())
                await asyncio.shield(self._stepping)
            return decoding.reply
        finally:
            self._batch.remove(decoding)

    async def _step(self) -> None:
        if batch := [decoding for decoding in self._batch if decoding.reply is None]:
            await asyncio.wrap_future(_THREAD.submit(self._decoder.step, batch))

    def _encode(self, prompt: Prompt) -> list[int]:
        if isinstance(prompt, str):
            return self._fitting(self._encoder.text(prompt))
        return self._fitting(self._encoder.chat(prompt, self.text_of))

    def _fitting(self, tokens: list[int]) -> list[int]:
        check_length(len(tokens), self._context)
        return tokens


@dataclass
class _LabelLogits:
    model: Embedded
    tree: LabelTree
    method: str = "label logits"
    batch: int = 64
    room: int = 0

    async def read(self, prompts: Sequence[Prompt], room: int) -> LabelScores:
        tokens = list(map(self.model.encode, prompts))
        work = _THREAD.submit(score_labels, self.model.packed, tokens, self.tree)
        return LabelScores(sum(map(len, tokens)), 0, await asyncio.wrap_future(work))

    def bound(self, prompts: Sequence[Prompt]) -> Answer:
        return Answer(sum(len(self.model.encode(prompt)) for prompt in prompts), 0)


def _load(settings: ModelSettings) -> tuple[Any, Any]:
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    dtype = fastest_dtype(fastest_device()) if settings.dtype == "auto" else settings.dtype
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(settings.name)
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(settings.name, dtype=dtype)
    except Exception as error:  # each architecture has its own ways to fail
        raise TaskError(f"cannot load the model {settings.name}: {first_line(error)}") from error
    return model, tokenizer


def _prepared(model: Any) -> PackedModel:
    keep_freed_memory()
    return PackedModel(model.to(fastest_device()).eval())
