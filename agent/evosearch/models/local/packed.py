"""Runs a transformers model on unpadded pieces of many sequences at once.

Each piece writes its keys and values into a cache at its own offset, and attends to all that
lies before. Pieces are attended in order, so items that share a prefix can share its one cache,
each overwriting the last one's tail. Generation and label scoring are both built on this.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AttentionInterface

from evosearch.errors import TaskError
from evosearch.models.labels import Tokens, shared_length
from evosearch.models.local.attention import attention
from evosearch.models.local.hardware import prepack, prepacked

ATTENTION = "evosearch_packed"
CACHE_BYTES = 2 << 30
MOST_QUERIES = 128  # attended at once, so that their scores stay in the processor's cache
KEY_STEP = 32  # key counts are rounded up to this, as oneDNN compiles a kernel for each shape


@dataclass(eq=False)
class Cache:
    capacity: int
    tokens: list[int] = field(default_factory=list)  # those whose keys and values are kept
    layers: dict[int, Tensor] = field(default_factory=dict)  # [key or value, head, token, dim]

    def layer(self, index: int, key: Tensor, length: int) -> Tensor:
        """With space for `length` tokens. It grows by doubling, as few replies fill their room."""
        held = self.layers.get(index)
        if held is None or held.shape[2] < length:
            heads, _, dim = key.shape
            size = _rounded(min(2 * length, self.capacity))
            self.layers[index] = grown = key.new_zeros(2, heads, size, dim)
            if held is not None:
                grown[:, :, : held.shape[2]] = held
        return self.layers[index]

    def copy(self, length: int, capacity: int) -> Cache:
        copied = Cache(capacity, self.tokens[:length])
        for index, layer in self.layers.items():
            copied.layer(index, layer[0], length)[:, :, :length] = layer[:, :, :length]
        return copied


class Piece(NamedTuple):
    cache: Cache
    offset: int
    tokens: Tokens

    def parts(self) -> Iterator[Piece]:
        for at in range(0, len(self.tokens), MOST_QUERIES):
            yield Piece(self.cache, self.offset + at, self.tokens[at : at + MOST_QUERIES])


class PackedModel:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.head: Any = model.get_output_embeddings()
        self.closed = False
        self._recent: deque[Cache] = deque()
        try:
            prepack(model.base_model)
            faithful = self._adopt()
        except Exception as error:  # an architecture that is built otherwise can raise anything
            raise TaskError(_unsupported(model.config.model_type)) from error
        if not faithful:
            raise TaskError(_unsupported(model.config.model_type))

    @torch.inference_mode()
    def forward(self, pieces: Sequence[Piece]) -> Tensor:
        """The final hidden state of each piece's last token."""
        tokens = [token for piece in pieces for token in piece.tokens]
        positions = [p.offset + i for p in pieces for i in range(len(p.tokens))]
        ends = torch.tensor([len(piece.tokens) for piece in pieces]).cumsum(0) - 1
        hidden: Tensor = self.model.base_model(
            input_ids=torch.tensor([tokens], device=self.model.device),
            position_ids=torch.tensor([positions], device=self.model.device),
            use_cache=False,
            packing=_Packing(self, [part for piece in pieces for part in piece.parts()]),
        ).last_hidden_state
        return hidden[0, ends]

    @torch.inference_mode()
    def logits(self, hidden: Tensor, tokens: Tokens | None = None) -> Tensor:
        """Logits for the whole vocabulary, or for `tokens` alone."""
        if tokens is None:
            return torch.as_tensor(self._whole_head(hidden)).float()
        rows = list(tokens)
        bias = None if self.head.bias is None else self.head.bias[rows].float()
        return torch.nn.functional.linear(hidden.float(), self.head.weight[rows].float(), bias)

    @torch.inference_mode()
    def cache_for(self, tokens: Tokens, capacity: int) -> Cache:
        """A new cache that already holds the longest start of `tokens` computed lately."""
        length, source = self._longest_match(tokens)
        if self._recent and length == len(source.tokens):
            self._recent.remove(source)  # the copy holds all that it did
        cache = source.copy(length, capacity)
        self._recent.append(cache)
        held = sum(layer.nbytes for c in self._recent for layer in c.layers.values())
        while len(self._recent) > 1 and (held > CACHE_BYTES or len(self._recent) > 64):
            held -= sum(layer.nbytes for layer in self._recent.popleft().layers.values())
        return cache

    def cached_length(self, tokens: Tokens) -> int:
        return self._longest_match(tokens)[0]

    @cached_property
    def _whole_head(self) -> torch.nn.Module:
        """A second copy, so it is made only for generation."""
        return prepacked(self.head)

    def _longest_match(self, tokens: Tokens) -> tuple[int, Cache]:
        matches = [(shared_length([cache.tokens, tokens]), cache) for cache in self._recent]
        return max(matches, key=lambda match: match[0], default=(0, Cache(0)))

    @torch.inference_mode()
    def _adopt(self) -> bool:
        """Swap our attention in, and check that the model computes what it did before."""
        first, second = [3, 4, 5], [6, 7, 8, 9]
        expected = self.model(torch.tensor([first + second], device=self.model.device)).logits[
            0, -1
        ]
        self.model.set_attn_implementation(ATTENTION)
        cache = Cache(8)
        pieces = [Piece(cache, 0, first), Piece(Cache(8), 0, second), Piece(cache, 3, second)]
        ours = self.head(self.forward(pieces))[-1].float()
        error = (ours - expected).std() / expected.float().std()
        layers = self.model.config.get_text_config().num_hidden_layers
        return len(cache.layers) == layers and bool(error < 0.1)


@dataclass
class _Packing:
    """One forward pass's pieces, and their masks, which every layer shares."""

    owner: PackedModel
    pieces: Sequence[Piece]
    masks: dict[tuple[int, int, int | None], Tensor] = field(default_factory=dict)

    def mask(self, offset: int, length: int, window: int | None, like: Tensor) -> Tensor:
        if (key := (offset, length, window)) not in self.masks:
            positions = torch.arange(_rounded(offset + length), device=like.device)
            behind = positions[offset : offset + length, None] - positions
            hidden = (behind < 0) | (behind >= (window or offset + length))
            self.masks[key] = like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)
        return self.masks[key]


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: None, **options: Any
) -> tuple[Tensor, None]:
    packing: _Packing | None = options.get("packing")
    if not packing or options.get("softcap") or options.get("s_aux") is not None:
        raise TaskError(_unsupported(module.config.model_type))
    if packing.owner.closed:
        raise InterruptedError
    fresh = torch.cat([key, value])
    output = query.new_empty(query.shape[2], query.shape[1], query.shape[3])
    start = 0
    for cache, offset, tokens in packing.pieces:
        rows = slice(start, start := start + len(tokens))
        end = offset + len(tokens)
        seen = cache.layer(module.layer_idx, key[0], end)[:, :, : _rounded(end)]
        seen[:, :, offset:end] = fresh[:, :, rows]
        mask = packing.mask(offset, len(tokens), options.get("sliding_window"), query)
        attended = attention(query[0, :, rows], seen[0], seen[1], mask, options["scaling"])
        output[rows] = attended.transpose(0, 1)
    return output[None], None


def _rounded(keys: int) -> int:
    return -(-keys // KEY_STEP) * KEY_STEP


def _unsupported(architecture: str) -> str:
    return (
        f"the embedded back end cannot run {architecture} models: serve it and set model.base_url"
    )


AttentionInterface.register(ATTENTION, _attend)
