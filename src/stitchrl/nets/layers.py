"""Layers that hold one set of weights for each member of a pack."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stitchrl.nets.dense import dense

Generators = Sequence[torch.Generator]  # one for each stacked network

# A CPU is quickest on activations that stay in its cache, so large ones are computed in pieces.
ALONE_FROM = 2**16  # numbers in a layer of one network
PIECE = 2**18


def _uniform(generators: Generators, fan_in: int, *shape: int) -> nn.Parameter:
    """PyTorch's default initialisation, with each network drawn from its own generator."""
    bound = 1 / math.sqrt(fan_in)
    slices = [torch.empty(shape).uniform_(-bound, bound, generator=each) for each in generators]
    return nn.Parameter(torch.stack(slices))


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

    def weights(self) -> list[Tensor]:
        return [self.weight, self.bias]

    def run(self, x: Tensor, weights: Sequence[Tensor], relu: bool) -> Tensor:
        return dense(x, weights[0], weights[1], relu)

    def forward(self, x: Tensor, relu: bool = False) -> Tensor:
        return self.run(x, [weight.to(x.dtype) for weight in self.weights()], relu)


class NormedLinear(Linear):
    """A hidden layer with LayerNorm before or after its ReLU."""

    def __init__(self, generators: Generators, inputs: int, outputs: int, place: str) -> None:
        super().__init__(generators, inputs, outputs)
        self.after = place == "after_relu"
        self.gain = nn.Parameter(torch.ones_like(self.bias))
        self.offset = nn.Parameter(torch.zeros_like(self.bias))

    def weights(self) -> list[Tensor]:
        return [*super().weights(), self.gain, self.offset]

    def run(self, x: Tensor, weights: Sequence[Tensor], relu: bool) -> Tensor:
        x, (gain, offset) = super().run(x, weights, self.after), weights[2:]
        if len(x) == 1:  # one pass, where no member has weights of its own to broadcast
            x = F.layer_norm(x, x.shape[2:], gain.view(-1), offset.view(-1))
        else:
            x = torch.addcmul(offset, gain, F.layer_norm(x, x.shape[2:]))
        return x if self.after else x.relu_()


def _pieces(x: Tensor, count: int, axis: int) -> Sequence[Tensor]:
    return x.chunk(count, axis) if count > 1 else [x]


def _joined(pieces: list[Tensor], axis: int) -> Tensor:
    return torch.cat(pieces, axis) if len(pieces) > 1 else pieces[0]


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
        self.width = max(sizes[1:-1], default=0)
        self.hidden_dtype = torch.bfloat16 if precision == "bf16" else torch.float32

    @property
    def all_layers(self) -> list[Linear]:
        return [layer for layer in self.layers if isinstance(layer, Linear)]

    def hidden_layers(self) -> list[Linear]:
        return self.all_layers[:-1]

    def _run(self, x: Tensor, weights: Sequence[Sequence[Tensor]]) -> Tensor:
        *hidden, head = self.all_layers
        x = x.to(self.hidden_dtype)
        for layer, own in zip(hidden, weights, strict=False):
            x = layer.run(x, own, relu=True)
        return head.run(x.float(), weights[-1], relu=False)

    def forward(self, x: Tensor, frozen: bool = False, every: int = 1) -> Tensor:
        """`frozen` passes gradients to `x` alone; `every` runs only every n-th network."""

        def as_used(weight: Tensor, dtype: torch.dtype) -> Tensor:
            weight = weight.detach() if frozen else weight
            return (weight[::every] if every > 1 else weight).to(dtype)

        # bf16 is too coarse for values and actions, so the head stays in float32.
        *hidden, head = self.all_layers
        weights = [[as_used(w, self.hidden_dtype) for w in layer.weights()] for layer in hidden]
        weights.append([as_used(w, torch.float32) for w in head.weights()])
        if torch.compiler.is_compiling() or not x.is_cpu or x.shape[1] * self.width < ALONE_FROM:
            return self._run(x, weights)
        networks = zip(
            *(zip(*(_pieces(w, len(x), 0) for w in own), strict=True) for own in weights),
            strict=True,
        )
        pieces = -(-x.shape[1] * self.width // PIECE)
        return _joined(
            [
                _joined([self._run(piece, own) for piece in _pieces(rows, pieces, 1)], 1)
                for rows, own in zip(_pieces(x, len(x), 0), networks, strict=True)
            ],
            0,
        )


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

    def forward(self, x: Tensor, member: int | None = None) -> Tensor:
        """All members are folded into the channels of `x` as groups, or it is one `member`'s."""
        own = slice(None) if member is None else slice(member, member + 1)
        weight = self.weight[own].to(x.dtype)
        bias = None if self.bias is None else self.bias[own].flatten().to(x.dtype)
        return F.conv2d(
            x, weight.flatten(0, 1), bias, self.stride, self.padding, groups=len(weight)
        )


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

    def _run(self, frames: Tensor, member: int | None = None) -> Tensor:
        x = fold(frames).contiguous(memory_format=torch.channels_last)  # a fifth quicker on a CPU
        for layer in self.layers:
            x = layer(x, member).relu_()
        return unfold(x, len(frames)).flatten(2)

    def forward(self, frames: Tensor) -> Tensor:
        if not frames.is_cpu or len(frames) == 1:
            return self._run(frames)
        # A CPU's grouped convolutions are a quarter slower than its plain ones.
        return torch.cat([self._run(own, member) for member, own in enumerate(frames.split(1))])
