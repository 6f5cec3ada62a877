"""Two optimisers: one for the tables, which touches only a batch's rows, and one for everything else."""

from collections.abc import Sequence

import torch
from torch import Tensor

from deepfm_core.model.grouping import take_rows

WARM_UP = 500  # Steps.


class RowAdagrad:
    """Adagrad with one step size per row of a table.

    Its rate grows at first so as to cancel Adagrad's own decay, which gives steps the size of Adam's.
    Plain Adagrad's large first steps would scatter the vectors at random, and that costs accuracy.
    """

    def __init__(self, table: Tensor, rate: float) -> None:
        self.table, self.rate, self.steps = table, rate, 0
        self.squares = table.new_full((len(table),), 4e-4)  # Of each row's gradients so far.
        self.tiny = table.new_tensor(1e-9)

    def step(self, rows: Tensor, gradient: Tensor, decay: Tensor, share: Tensor, most: float) -> Tensor:
        """Move distinct `rows` down their gradient, then shrink them by their `share` of `decay`, which is used up.

        Where the gradient promises to lower the loss by more than `most`, the step is shortened: many fields that
        say the same thing would each correct the whole error, and together overshoot. Returns each row's step size.
        """
        self.steps += 1
        width = gradient.shape[1]
        squared = (torch.linalg.vector_norm(gradient, dim=1) if width > 1 else gradient[:, 0]).square()
        squares = self.squares.index_select(0, rows).add_(squared, alpha=1 / width)
        self.squares.index_copy_(0, rows, squares)
        size = squares.rsqrt_().mul_(self.rate * min(self.steps, WARM_UP) ** 0.5)
        promised = float(size @ squared)
        size = (size * (most / promised) if promised > most else size)[:, None]
        values = take_rows(self.table, rows).addcmul_(gradient, size, value=-1)
        # Dividing cannot overshoot, however strong the decay. Numbers never get so small as to be slow.
        torch.addcdiv(self.tiny, values, decay.mul_(size * share).add_(1), out=values)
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
        # The kernel pairs numbers by their place in memory.
        gradients = [
            gradient if gradient.stride() == like.stride() else torch.empty_like(like).copy_(gradient)
            for gradient, like in zip(gradients, self.parameters, strict=True)
        ]
        torch._fused_adam_(
            self.parameters, gradients, self.means, self.squares,
            [], [self.steps] * len(gradients),
            lr=self.rate, beta1=0.9, beta2=0.999, weight_decay=0, eps=1e-8, amsgrad=False, maximize=False,
        )  # fmt: skip
