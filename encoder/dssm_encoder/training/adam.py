"""The optimiser of a tower's dense parameters."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """Keeps the state of PyTorch's Adam. Its own class for that imports the compiler, which takes seconds."""

    def __init__(self, parameters: Sequence[Tensor], rates: Sequence[float]) -> None:
        self._parameters = parameters
        self._rates = rates
        self.state = [[torch.zeros_like(one), torch.zeros_like(one), torch.zeros(())] for one in parameters]
        """For each parameter: the running means of its gradient and of that squared, and the number of steps."""

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        """Move each parameter against its gradient."""
        for parameter, gradient, rate, state in zip(self._parameters, gradients, self._rates, self.state, strict=True):
            mean, mean_square, steps = state
            adam(
                params=[parameter],
                grads=[gradient],
                exp_avgs=[mean],
                exp_avg_sqs=[mean_square],
                max_exp_avg_sqs=[],
                state_steps=[steps],
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rate,
                weight_decay=0,
                eps=1e-8,
                maximize=False,
            )
