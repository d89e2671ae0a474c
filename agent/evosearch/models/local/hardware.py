"""Puts a model in the form that is fastest on this machine."""

import torch
from torch import Tensor, nn


def fastest_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def fastest_dtype(device: str) -> str:
    """bfloat16 is several times faster than float32 with hardware for it, and slower without."""
    if device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return "bfloat16" if native else "float16"
    return "bfloat16" if _has_bfloat16() else "float32"


def keep_freed_memory() -> None:
    """Have glibc reuse a layer's tensors rather than fault their pages in anew each time.

    It keeps blocks up to the size of the largest that was freed, if that is under 32 MiB.
    """
    torch.empty(31 << 20, dtype=torch.uint8)


def prepack(body: nn.Module) -> None:
    for parent in list(body.modules()):
        for name, child in parent.named_children():
            setattr(parent, name, prepacked(child))


def prepacked(layer: nn.Module) -> nn.Module:
    """With its weights laid out for oneDNN once, where a plain `Linear` packs them on each call."""
    if type(layer) is nn.Linear and _can_prepack(layer.weight):
        return _PrepackedLinear(layer)
    return layer


class _PrepackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), None)
        self.bias = linear.bias

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")
        return y


def _can_prepack(weight: Tensor) -> bool:
    native = {
        torch.bfloat16: _has_bfloat16(),
        torch.float32: bool(torch.cpu.get_capabilities().get("avx2")),
    }
    available = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    return weight.is_cpu and native.get(weight.dtype, False) and available


def _has_bfloat16() -> bool:
    features = torch.cpu.get_capabilities()
    return any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
