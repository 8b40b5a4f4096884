"""Layers that hold one set of weights for each member of a pack."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Generators = Sequence[torch.Generator]  # one for each stacked network

# CPU BLAS is 2 to 10 times slower when a product has fewer columns than this, and it is not
# slow on few rows. Such products are computed transposed.
NARROW = 32


def _product(left: Tensor, right: Tensor) -> Tensor:
    if right.shape[2] < NARROW <= left.shape[1]:
        return torch.bmm(right.mT, left.mT).mT.contiguous()
    return torch.bmm(left, right)


def _dense(x: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
    if weight.shape[1] < NARROW and not torch.compiler.is_compiling():
        y = _product(x, weight.mT).add_(bias)
    else:
        y = torch.baddbmm(bias, x, weight.mT)
    return y.relu_() if relu else y


class _Dense(torch.autograd.Function):
    """`_dense` with a backward pass that also avoids narrow products."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
        y = _dense(x, weight, bias, relu)
        ctx.save_for_backward(x, weight, y if relu else None)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, activation = ctx.saved_tensors
        if activation is not None:
            grad = torch.ops.aten.threshold_backward.default(grad, activation.detach(), 0)
        for_x, for_weight, for_bias, _ = ctx.needs_input_grad
        return (
            _product(grad, weight) if for_x else None,
            _product(grad.mT, x) if for_weight else None,
            grad.sum(1, keepdim=True) if for_bias else None,
            None,
        )


def _uniform(generators: Generators, fan_in: int, *shape: int) -> nn.Parameter:
    """PyTorch's default initialisation, with each network drawn from its own generator."""
    bound = 1 / math.sqrt(fan_in)
    slices = [torch.empty(shape).uniform_(-bound, bound, generator=each) for each in generators]
    return nn.Parameter(torch.stack(slices))


def _as_used(weights: list[Tensor], x: Tensor, frozen: bool, every: int) -> list[Tensor]:
    if frozen:
        weights = [weight.detach() for weight in weights]
    if every > 1:
        weights = [weight[::every] for weight in weights]
    return weights if x.dtype == weights[0].dtype else [weight.to(x.dtype) for weight in weights]


class Linear(nn.Module):
    def __init__(
        self, generators: Generators, inputs: int, outputs: int, bias: bool = True
    ) -> None:
        super().__init__()
        self.weight = _uniform(generators, inputs, outputs, inputs)
        if bias:
            self.bias = _uniform(generators, inputs, 1, outputs)
        else:
            self.register_buffer("bias", torch.zeros(len(generators), 1, outputs))

    def forward(
        self, x: Tensor, relu: bool = False, frozen: bool = False, every: int = 1
    ) -> Tensor:
        dense = _Dense.apply if torch.is_grad_enabled() else _dense
        weight, bias = _as_used([self.weight, self.bias], x, frozen, every)
        return dense(x, weight, bias, relu)


class NormedLinear(Linear):
    """A hidden layer with LayerNorm before or after its ReLU."""

    def __init__(self, generators: Generators, inputs: int, outputs: int, place: str) -> None:
        super().__init__(generators, inputs, outputs)
        self.after = place == "after_relu"
        self.gain = nn.Parameter(torch.ones_like(self.bias))
        self.offset = nn.Parameter(torch.zeros_like(self.bias))

    def forward(self, x: Tensor, relu: bool = True, frozen: bool = False, every: int = 1) -> Tensor:
        x = super().forward(x, self.after, frozen, every)
        gain, offset = _as_used([self.gain, self.offset], x, frozen, every)
        x = torch.addcmul(offset, gain, F.layer_norm(x, x.shape[2:]))
        return x if self.after else x.relu_()


class MLP(nn.Module):
    """ReLU networks: (networks, batch, inputs) to (networks, batch, outputs)."""

    def __init__(
        self,
        generators: Generators,
        sizes: Sequence[int],
        precision: str = "fp32",
        norm: str | None = None,
    ) -> None:
        super().__init__()
        *hidden, head = pairwise(sizes)
        self.layers = nn.ModuleList(
            NormedLinear(generators, *pair, norm) if norm else Linear(generators, *pair)
            for pair in hidden
        )
        self.layers.append(Linear(generators, *head))
        self.hidden_dtype = torch.bfloat16 if precision == "bf16" else torch.float32

    def hidden_layers(self) -> list[Linear]:
        return [layer for layer in self.layers if isinstance(layer, Linear)][:-1]

    def forward(self, x: Tensor, frozen: bool = False, every: int = 1) -> Tensor:
        """`frozen` passes gradients to `x` alone; `every` runs only every n-th network."""
        *hidden, head = self.layers
        x = x.to(self.hidden_dtype)
        for layer in hidden:
            x = layer(x, True, frozen, every)
        # bf16 is too coarse for values and actions, so the head stays in float32.
        return head(x.float(), False, frozen, every)


def fold(x: Tensor) -> Tensor:
    """(members, batch, channels, ...) to (batch, members × channels, ...)."""
    return x.transpose(0, 1).flatten(1, 2)


def unfold(x: Tensor, members: int) -> Tensor:
    return x.unflatten(1, (members, -1)).transpose(0, 1)


class Convolution(nn.Module):
    def __init__(
        self,
        generators: Generators,
        inputs: int,
        outputs: int,
        kernel: int,
        stride: int = 1,
        padding: int = 0,
        bias: bool = True,
    ) -> None:
        super().__init__()
        fan_in = inputs * kernel**2
        self.weight = _uniform(generators, fan_in, outputs, inputs, kernel, kernel)
        self.bias = _uniform(generators, fan_in, outputs) if bias else None
        self.stride, self.padding = stride, padding

    def forward(self, x: Tensor) -> Tensor:
        """Members are folded into the channels of `x`, and kept apart as groups."""
        weight = self.weight.flatten(0, 1).to(x.dtype)
        bias = None if self.bias is None else self.bias.flatten().to(x.dtype)
        return F.conv2d(x, weight, bias, self.stride, self.padding, groups=len(self.weight))


class NatureCNN(nn.Module):
    """The encoder of Mnih et al. 2015: (members, batch, C, H, W) to (members, batch, features)."""

    LAYERS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # channels, kernel, stride

    def __init__(self, generators: Generators, shape: Sequence[int]) -> None:
        super().__init__()
        channels, height, width = shape
        self.layers = nn.ModuleList()
        for outputs, kernel, stride in self.LAYERS:
            self.layers.append(Convolution(generators, channels, outputs, kernel, stride))
            channels = outputs
            height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
        self.shape = (channels, height, width)
        self.features = channels * height * width

    def forward(self, frames: Tensor) -> Tensor:
        x = fold(frames).contiguous(memory_format=torch.channels_last)  # a fifth quicker on a CPU
        for layer in self.layers:
            x = layer(x).relu_()
        return unfold(x, len(frames)).flatten(2)
