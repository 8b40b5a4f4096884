"""A network without its head, as the self-supervised losses see it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from stitchrl.nets.layers import Linear, NatureCNN


class Encoder(nn.Module):
    """Shares its layers with the network that they came from.

    Critics have no layer that sees the state alone. Their encoder takes the action too, and gives
    the mean over a member's `critics`.
    """

    def __init__(
        self,
        layers: Sequence[Linear],
        dtype: torch.dtype,
        convolutions: NatureCNN | None = None,
        critics: int = 0,
    ) -> None:
        super().__init__()
        self.convolutions = convolutions
        self.layers = nn.ModuleList(layers)
        self.width = layers[-1].weight.shape[1]
        self.dtype = dtype
        self.critics = critics

    def up_to_first_dense_layer(self) -> "Encoder":
        first, *_ = self.layers
        assert isinstance(first, Linear)
        return Encoder([first], self.dtype, self.convolutions)

    def feature_maps(self, frames: Tensor) -> Tensor:
        assert self.convolutions
        return (
            self.convolutions(frames.to(self.dtype)).unflatten(2, self.convolutions.shape).float()
        )

    def forward(self, observations: Tensor, actions: Tensor) -> Tensor:
        x = observations
        if self.critics:
            x = torch.cat([x, actions], dim=-1).repeat_interleave(self.critics, dim=0)
        x = x.to(self.dtype)
        if self.convolutions:
            x = self.convolutions(x)
        for layer in self.layers:
            x = layer(x, relu=True)
        return x.float().unflatten(0, (-1, self.critics)).mean(1) if self.critics else x.float()
