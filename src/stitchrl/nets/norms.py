"""Normalisation of (members, batch, features, ...). No statistic spans two members."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stitchrl.nets.layers import fold, unfold


class BatchNorm(nn.Module):
    """Always on the batch's own statistics, since no policy acts through it."""

    def __init__(self, members: int, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(members, channels))
        self.bias = nn.Parameter(torch.zeros(members, channels))

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.weight.flatten(), self.bias.flatten()
        return unfold(F.batch_norm(fold(x), None, None, weight, bias, training=True), len(x))


class LayerNorm(nn.Module):
    def __init__(self, members: int, shape: Sequence[int]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(members, 1, *shape))
        self.bias = nn.Parameter(torch.zeros(members, 1, *shape))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.bias, self.weight, F.layer_norm(x, x.shape[2:]))


class MinMax(nn.Module):
    """Scales each sample to [0, 1]: SPR's renormalisation."""

    def forward(self, x: Tensor) -> Tensor:
        features = tuple(range(2, x.ndim))
        low, high = x.amin(features, keepdim=True), x.amax(features, keepdim=True)
        return (x - low) / (high - low).clamp(min=1e-8)


def normaliser(kind: str, members: int, shape: Sequence[int]) -> nn.Module:
    if kind == "batch":
        return BatchNorm(members, shape[0])
    if kind == "layer":
        return LayerNorm(members, shape)
    return MinMax() if kind == "min_max" else nn.Identity()
