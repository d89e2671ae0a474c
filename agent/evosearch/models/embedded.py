"""A transformers model in this process, on CUDA if there is one."""

import asyncio
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import transformers

from evosearch.errors import TaskError
from evosearch.models.base import Answer, LabelScores, Overflow, Reply, Request
from evosearch.models.decoding import Decoder, Decoding
from evosearch.models.hardware import fastest_device, fastest_dtype, prepack
from evosearch.models.labels import LabelTree, probes
from evosearch.models.packed import PackedModel
from evosearch.models.scoring import score_labels
from evosearch.task import ModelSettings


class Embedded:
    continues = True
    scoring = "label logits"
    batch = 64

    def __init__(self, settings: ModelSettings) -> None:
        model, self._tokenizer = _load(settings)
        self._context: int = model.config.max_position_embeddings
        self._packed = PackedModel(model)
        self._decoder = Decoder(self._packed, self._tokenizer, settings.temperature)
        self._thread = ThreadPoolExecutor(1, "model")  # the only one that touches the model
        self._batch: list[Decoding] = []
        self._stepping: asyncio.Future[None] | None = None
        self._tree: LabelTree

    async def open(self) -> None:
        """Loading was the check."""

    async def generate(self, request: Request) -> Reply:
        text = self._tokenizer.apply_chat_template(
            [{"role": "user", "content": request.prompt}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=not (request.begun or request.pattern),
        )
        [prompt] = self._encode([text + request.begun], special=False)
        decoding = Decoding(request, prompt, min(request.max_tokens, self._context - len(prompt)))
        self._batch.append(decoding)
        try:
            while decoding.reply is None:
                if self._stepping is None or self._stepping.done():
                    self._stepping = asyncio.ensure_future(self._step())
                await asyncio.shield(self._stepping)
            return decoding.reply
        finally:
            self._batch.remove(decoding)

    async def learn_labels(self, prompt: str, labels: Sequence[str]) -> None:
        self._tree = LabelTree(*self._encode(probes(prompt, labels)))

    async def score(self, prompts: Sequence[str]) -> LabelScores:
        tokens = self._encode(prompts)
        work = self._thread.submit(score_labels, self._packed, tokens, self._tree)
        return LabelScores(sum(map(len, tokens)), 0, await asyncio.wrap_future(work))

    def score_bound(self, prompts: Sequence[str]) -> Answer:
        return Answer(sum(map(len, self._encode(prompts))), 0)

    async def close(self) -> None:
        self._packed.closed = True
        if self._stepping:
            self._stepping.cancel()
        self._thread.shutdown(cancel_futures=True)

    async def _step(self) -> None:
        if batch := [decoding for decoding in self._batch if decoding.reply is None]:
            await asyncio.wrap_future(self._thread.submit(self._decoder.step, batch))

    def _encode(self, texts: Sequence[str], special: bool = True) -> list[list[int]]:
        encoded: list[list[int]] = self._tokenizer(
            list(texts), add_special_tokens=special
        ).input_ids
        if (longest := max(map(len, encoded))) >= self._context:
            raise Overflow(f"a prompt has {longest} tokens; the model's context is {self._context}")
        return encoded


def _load(settings: ModelSettings) -> tuple[Any, Any]:
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    device = fastest_device()
    dtype = fastest_dtype(device) if settings.dtype == "auto" else settings.dtype
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(settings.name)
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(settings.name, dtype=dtype)
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise TaskError(f"cannot load the model {settings.name}: {reason}") from error
    prepack(model.to(device).base_model)
    return model.eval(), tokenizer
