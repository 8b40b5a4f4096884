"""Adam and target networks for stacked weights."""

import copy
from collections.abc import Iterable
from typing import TypeVar

import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)


class Adam(nn.Module):
    """PyTorch's fused Adam, with its state in buffers that exist from the start and never move.

    A captured graph can therefore hold their addresses, and a checkpoint is a `state_dict`.
    A rate that follows a schedule is a tensor, changed in place.
    """

    steps: Tensor

    def __init__(
        self, parameters: Iterable[Tensor], members: int, lr: float | Tensor, epsilon: float = 1e-8
    ) -> None:
        super().__init__()
        self.weights = list(parameters)
        self.groups = {lr: list(range(len(self.weights)))}  # the weights of each rate
        self.epsilon = epsilon
        device = self.weights[0].device
        self.register_buffer("steps", torch.zeros(members, device=device))
        self.means = [torch.zeros_like(weight) for weight in self.weights]
        self.squares = [torch.zeros_like(weight) for weight in self.weights]
        for index, (mean, square) in enumerate(zip(self.means, self.squares, strict=True)):
            self.register_buffer(f"mean{index}", mean)
            self.register_buffer(f"square{index}", square)

    def set_lr(self, weights: Iterable[Tensor], lr: float) -> None:
        chosen = set(weights)
        rates = {index: rate for rate, group in self.groups.items() for index in group}
        self.groups = {}
        for index, weight in enumerate(self.weights):
            self.groups.setdefault(lr if weight in chosen else rates[index], []).append(index)

    def reset(self) -> None:
        for state in self.buffers():
            state.zero_()

    def minimise(self, losses: Tensor) -> None:
        """One step on a loss per member. Summed, so no gradient depends on the pack's size."""
        gradients = torch.autograd.grad(losses.sum(), self.weights)
        with torch.no_grad():
            self.steps.add_(1)
            for lr, group in self.groups.items():
                torch._fused_adam_(
                    [self.weights[index] for index in group],
                    [gradients[index].contiguous() for index in group],
                    [self.means[index] for index in group],
                    [self.squares[index] for index in group],
                    [],
                    [self.steps[0]] * len(group),
                    lr=lr,
                    beta1=0.9,
                    beta2=0.999,
                    weight_decay=0.0,
                    eps=self.epsilon,
                    amsgrad=False,
                    maximize=False,
                )


def target_of(network: Network) -> Network:
    return copy.deepcopy(network).requires_grad_(False)


@torch.no_grad()
def polyak(target: nn.Module, network: nn.Module, tau: float) -> None:
    weights: list[Tensor] = list(network.parameters())
    if weights:
        torch._foreach_lerp_(list(target.parameters()), weights, tau)
