"""Scores labels quickly: computes the shared start of the prompts once, then all the items."""

from collections.abc import Sequence

from evosearch.models.labels import LabelTree, shared_length
from evosearch.models.local.packed import PackedModel, Piece

PACK_TOKENS = 1024


def score_labels(
    packed: PackedModel, prompts: Sequence[list[int]], tree: LabelTree
) -> list[list[float]]:
    shared = min(shared_length(prompts), min(map(len, prompts)) - 1)
    prefix = prompts[0][:shared]
    cache = packed.cache_for(prefix, max(map(len, prompts)) + max(map(len, tree.forks)))
    known = len(cache.tokens)
    pieces = [Piece(cache, known, prefix[known:])] if known < shared else []
    log_probs: list[list[float]] = []
    packed_items = 0
    for number, prompt in enumerate(prompts, 1):
        pieces.append(Piece(cache, shared, prompt[shared:]))
        pieces += [Piece(cache, len(prompt), path) for path in tree.forks if path]
        packed_items += 1
        if number == len(prompts) or sum(len(piece.tokens) for piece in pieces) >= PACK_TOKENS:
            log_probs += _read_forks(packed, pieces, packed_items, tree)
            pieces, packed_items = [], 0
    cache.tokens = prefix
    return log_probs


def _read_forks(
    packed: PackedModel, pieces: Sequence[Piece], items: int, tree: LabelTree
) -> list[list[float]]:
    each = 1 + sum(1 for path in tree.forks if path)
    hidden = packed.forward(pieces)[-items * each :].reshape(items, each, -1)
    at_forks = hidden[:, -len(tree.forks) :].unbind(1)
    logits = [
        packed.logits(states, tokens).tolist()
        for states, tokens in zip(at_forks, tree.forks.values(), strict=True)
    ]
    return tree.log_probs(logits)
