"""The DNN's matrix products, through the faster of torch's two libraries for them. Both work in float32.

Torch's default, MKL, leaves AVX-512 unused on AMD's processors. oneDNN uses it, and is then twice as fast.
"""

import os

import torch
from torch import Tensor

_CPU = torch.cpu.get_capabilities()
ONEDNN = torch.backends.mkldnn.is_available() and "AMD" in _CPU.get("cpu_name", "") and _CPU.get("avx512_f", False)
LARGE = 2**22  # Multiplications, from which oneDNN makes up for its slower start.

if ONEDNN:
    # It and torch each keep 0.7 MB for every shape of matrix, and by default for 1,024 shapes.
    for _name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(_name, "32")


def product(left: Tensor, right: Tensor, bias: Tensor | None = None, *, relu: bool = False) -> Tensor:
    """`left @ right + bias`, then ReLU if asked."""
    if _suits_onednn(left, right):
        fused = torch.ops.mkldnn._linear_pointwise.default
        result: Tensor = fused(left.contiguous(), right.T, bias, "relu" if relu else "none", [], "")
        return result
    result = torch.nn.functional.linear(left, right.T, bias)
    return result.relu_() if relu else result


def add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    if _suits_onednn(left, right):
        total.add_(product(left, right))
    else:
        total.addmm_(left, right)


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    large = right.shape[1] > 1 and left.numel() * right.shape[1] >= LARGE
    traced = torch.is_grad_enabled() and (left.requires_grad or right.requires_grad)  # It has no gradient.
    return ONEDNN and large and left.is_cpu and not traced
