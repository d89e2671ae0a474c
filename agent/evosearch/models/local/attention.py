"""Computes attention for one piece of a sequence, with the fastest kernel for its shape.

Tensors are [head, token, dim]. The queries belong to the last of the tokens that the mask admits.
"""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


def attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    if query.is_cpu and query.shape[1] == 1:
        return _decoding(query, key, value, mask, scale)
    if query.is_cpu and query.dtype == torch.bfloat16:
        return _two_products(query, key, value, mask, scale)
    return scaled_dot_product_attention(
        query[None], key[None], value[None], mask, scale=scale, enable_gqa=True
    )[0]


def _decoding(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Twice as fast for one token: heads that share a key become its rows, in float32."""
    rows = query.reshape(len(key), -1, key.shape[2])
    q, k, v = (tensor.float()[None] for tensor in (rows, key, value))
    return scaled_dot_product_attention(q, k, v, mask.float(), scale=scale).reshape(query.shape)


def _two_products(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Plain matrix products use the CPU's bfloat16 instructions, and the fused kernel does not."""
    rows = (query * scale).reshape(len(key), -1, key.shape[2])
    # Softmax ignores what all keys share. Left in, it would swamp scores of 8 significant bits.
    scores = torch.bmm(rows, (key - key[:, :1]).mT)
    scores.view(len(query), *mask.shape).add_(mask)
    return torch.bmm(scores.softmax(-1), value).view(query.shape)
