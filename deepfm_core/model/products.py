"""The DNN's matrix products, through the faster of torch's two libraries for them. Both work in float32.

Torch's default, MKL, leaves AVX-512 unused on AMD's processors. oneDNN uses it, and is then twice as fast.
"""

import os

import torch
from torch import Tensor
from torch.nn import functional as F

ONEDNN = (
    torch.backends.cpu.get_cpu_capability() == "AVX512"
    and "AMD" in torch.cpu.get_capabilities()["cpu_name"]
    and torch.backends.mkldnn.is_available()
)
LARGE = 2**22  # Multiplications, from which oneDNN makes up for its slower start.
ROUND = 256  # Rows.

if ONEDNN:
    # It and torch each keep 0.7 MB for every shape of matrix, and by default for 1,024 shapes.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "32")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "32")


def layer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """As `F.linear`, outside training. Rows come in any number there, so only round numbers get a shape of oneDNN's."""
    plain = x.dtype == weight.dtype == torch.float32 and not (x.requires_grad or weight.requires_grad)
    return product(x, weight.T, bias) if plain and x.shape[:-1].numel() % ROUND == 0 else F.linear(x, weight, bias)


def product(left: Tensor, right: Tensor, bias: Tensor | None = None, *, relu: bool = False) -> Tensor:
    """`left @ right + bias`, then ReLU if asked. For float32, outside autograd."""
    if _suits_onednn(left, right):
        if not left.is_contiguous():
            left = left[None].contiguous()[0]  # With only two dimensions, torch transposes on one core.
        fused = torch.ops.mkldnn._linear_pointwise.default
        result: Tensor = fused(left, right.T, bias, "relu" if relu else "none", [], "")
        return result
    result = F.linear(left, right.T, bias)
    return result.relu_() if relu else result


def add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    """`total += left @ right`."""
    if _suits_onednn(left, right):
        total.add_(product(left, right))
    else:
        total.addmm_(left, right)


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    return ONEDNN and left.is_cpu and right.shape[1] > 1 and left.numel() * right.shape[1] >= LARGE
