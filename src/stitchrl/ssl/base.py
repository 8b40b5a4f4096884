"""What the self-supervised methods share: the agent's encoder and its momentum copy."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from stitchrl.agents.members import Members
from stitchrl.nets.encoder import Encoder
from stitchrl.nets.norms import normaliser
from stitchrl.nets.optim import polyak, target_of
from stitchrl.ssl.settings import SelfSupervision
from stitchrl.training.batch import Batch


class Objective(nn.Module):
    def __init__(self, members: Members, encoder: Encoder, latent: Sequence[int]) -> None:
        super().__init__()
        self.settings: SelfSupervision = members.settings[0].ssl
        self.weight = members.each("ssl.weight")
        self._borrowed = (encoder,)  # in a tuple, or its weights would be stored twice
        self.norm = normaliser(self.settings.normalise, len(members), latent)
        self.momentum_encoder = target_of(encoder)
        self.momentum_norm = target_of(self.norm)

    @property
    def encoder(self) -> Encoder:
        return self._borrowed[0]

    def own_weights(self) -> list[Tensor]:
        return [weight for weight in self.parameters() if weight.requires_grad]

    def shown(self, actions: Tensor) -> Tensor:
        """The actions as an encoder that takes them gets to see them."""
        return torch.zeros_like(actions) if self.settings.hide_action else actions

    def loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def momentum_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.momentum_encoder, self.encoder), (self.momentum_norm, self.norm)]

    def refresh(self) -> None:
        assert self.settings.momentum
        for copy, original in self.momentum_pairs():
            polyak(copy, original, self.settings.momentum)
