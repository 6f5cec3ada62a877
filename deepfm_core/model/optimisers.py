"""Two optimisers: one for the tables, which touches only a batch's rows, and one for everything else."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from deepfm_core.data.keys import Ints

WARM_UP = 500  # Steps.


def runs(ids: Ints) -> tuple[Ints, Ints, Ints]:
    """The distinct ids, the positions that sort all the ids, and where in that order each one's run begins."""
    # With the position packed in, a plain sort does it, several times faster than argsort.
    bits = len(ids).bit_length()
    kind = np.int32 if int(ids.max()).bit_length() + bits < 32 else np.int64
    keys = np.left_shift(ids, bits, dtype=kind)
    keys |= np.arange(len(ids), dtype=kind)
    keys.sort()
    ordered = keys >> bits
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    keys &= 2**bits - 1
    return ordered.take(starts).astype(np.int64, copy=False), keys, starts


class RowAdagrad:
    """Adagrad with one step size per row of a table.

    Its rate grows at first so as to cancel Adagrad's own decay, which gives steps the size of Adam's.
    Plain Adagrad's large first steps would scatter the vectors at random, and that costs accuracy.
    """

    def __init__(self, table: Tensor, rate: float) -> None:
        self.table, self.rate, self.steps = table, rate, 0
        self.squares = table.new_full((len(table),), 4e-4)  # Of each row's gradients so far.

    def step(self, rows: Tensor, gradient: Tensor, decay: Tensor) -> Tensor:
        """Move distinct `rows` down their gradient, then shrink them. Returns each row's step size."""
        self.steps += 1
        length = torch.linalg.vector_norm(gradient, dim=1)
        squares = self.squares.index_select(0, rows).addcmul_(length, length, value=1 / gradient.shape[1])
        self.squares.index_copy_(0, rows, squares)
        size = squares.rsqrt_().mul_(self.rate * min(self.steps, WARM_UP) ** 0.5)[:, None]
        values = self.table.index_select(0, rows).addcmul_(gradient, size, value=-1)
        # Dividing cannot overshoot, however strong the decay. Numbers never get so small as to be slow.
        torch.addcdiv(values.new_tensor(1e-9), values, (size * decay).add_(1), out=values)
        self.table.index_copy_(0, rows, values)
        return size


class Adam:
    """The kernel of torch's fused Adam. Importing `torch.optim` would cost a second and 70 MB."""

    def __init__(self, parameters: Sequence[Tensor], rate: float) -> None:
        self.parameters, self.rate = list(parameters), rate
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.steps = parameters[0].new_zeros(())

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        self.steps += 1
        torch._fused_adam_(
            self.parameters, [gradient.contiguous() for gradient in gradients], self.means, self.squares,
            [], [self.steps] * len(gradients),
            lr=self.rate, beta1=0.9, beta2=0.999, weight_decay=0, eps=1e-8, amsgrad=False, maximize=False,
        )  # fmt: skip
