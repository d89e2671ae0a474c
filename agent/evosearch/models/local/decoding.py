"""Generates many replies in one batch, which each can join or leave at any step."""

from collections.abc import Sequence
from typing import Any

import regex
import torch
from torch import Tensor

from evosearch.models.base import Reply, Request
from evosearch.models.labels import shared_length
from evosearch.models.local.packed import Cache, PackedModel, Piece

PREFILL_TOKENS = 512  # prompt tokens read in one step, after which the next prompts wait
WORTH_SHARING = 16  # tokens


class Decoding:
    """One reply in the making."""

    def __init__(self, request: Request, prompt: list[int], temperature: float) -> None:
        self.request = request
        self.prompt = prompt
        self.temperature = temperature
        self.written: list[int] = []
        self.cache: Cache | None = None
        self.reply: Reply | None = None
        self.rng = torch.Generator().manual_seed(request.seed)


class Decoder:
    def __init__(self, packed: PackedModel, tokenizer: Any) -> None:
        self._packed = packed
        self._tokenizer = tokenizer
        ends = packed.model.generation_config.eos_token_id
        self._ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}

    def step(self, batch: Sequence[Decoding]) -> None:
        """Add a token to each reply under way, and begin as many others as is efficient."""
        self._admit([decoding for decoding in batch if decoding.cache is None])
        running = [(decoding, decoding.cache) for decoding in batch if decoding.cache]
        pieces = [
            Piece(cache, len(cache.tokens), (d.prompt + d.written)[len(cache.tokens) :])
            for d, cache in running
        ]
        logits = self._packed.logits(self._packed.forward(pieces)).cpu()
        for (decoding, cache), piece, row in zip(running, pieces, logits, strict=True):
            cache.tokens += piece.tokens
            decoding.written.append(self._sample(decoding, row))
            decoding.reply = self._finished(decoding)

    def _admit(self, waiting: Sequence[Decoding]) -> None:
        admitted: list[list[int]] = []
        reading = 0
        for decoding in waiting:
            prompt = decoding.prompt
            if reading >= PREFILL_TOKENS:
                return
            # What another prompt is about to compute is free a step from now.
            soon = max((shared_length([prompt, other]) for other in admitted), default=0)
            if soon > self._packed.cached_length(prompt) + WORTH_SHARING:
                continue
            capacity = len(prompt) + decoding.request.max_tokens
            decoding.cache = self._packed.cache_for(prompt[:-1], capacity)
            reading += len(prompt) - len(decoding.cache.tokens)
            admitted.append(prompt)

    def _sample(self, decoding: Decoding, logits: Tensor) -> int:
        # Gumbel-max: the best allowed token under the noise is a sample among those allowed.
        gumbel = -torch.rand(len(logits), generator=decoding.rng).log().neg().log()
        noisy = logits + decoding.temperature * gumbel
        if (pattern := decoding.request.pattern) is None:
            return int(noisy.argmax())
        text = self._text(decoding.written)

        def allowed(token: int) -> bool:
            if token in self._ends:
                return bool(regex.fullmatch(pattern, text))
            longer = self._text([*decoding.written, token])
            return longer != text and bool(regex.fullmatch(pattern, longer, partial=True))

        return int(next(filter(allowed, noisy.argsort(descending=True).tolist())))

    def _finished(self, decoding: Decoding) -> Reply | None:
        request, written = decoding.request, decoding.written
        # Decoded with the prompt's last token, or some tokenizers drop a leading space.
        context = decoding.prompt[-1:]
        text = self._text(context + written)[len(self._text(context)) :]
        stops = [text.index(stop) for stop in request.stop if stop in text]
        ended = bool(stops) or written[-1] in self._ends
        if request.pattern and regex.fullmatch(request.pattern, text):
            ended = True
        if not ended and len(written) < request.max_tokens:
            return None
        text = request.prefill + text[: min(stops, default=None)]
        return Reply(len(decoding.prompt), len(written), text, cut_off=not ended)

    def _text(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True))
