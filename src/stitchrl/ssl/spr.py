"""SPR (Schwarzer et al. 2021): predict the encoder's own view of the next few observations."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stitchrl.agents.members import Members
from stitchrl.nets.encoder import Encoder
from stitchrl.nets.layers import Convolution, Generators, Linear, fold, unfold
from stitchrl.nets.norms import BatchNorm
from stitchrl.nets.optim import target_of
from stitchrl.ssl.base import Objective
from stitchrl.training.batch import Batch


class VectorTransition(nn.Module):
    def __init__(self, generators: Generators, width: int, actions: int) -> None:
        super().__init__()
        self.first = Linear(generators, width + actions, width, bias=False)  # BatchNorm has one
        self.norm = BatchNorm(len(generators), width)
        self.second = Linear(generators, width, width)

    def forward(self, latent: Tensor, actions: Tensor) -> Tensor:
        hidden = self.first(torch.cat([latent, actions], dim=2))
        return self.second(self.norm(hidden).relu(), relu=True)


class ImageTransition(nn.Module):
    def __init__(self, generators: Generators, channels: int, actions: int) -> None:
        super().__init__()
        self.first = Convolution(generators, channels + actions, channels, 3, padding=1, bias=False)
        self.norm = BatchNorm(len(generators), channels)
        self.second = Convolution(generators, channels, channels, 3, padding=1)

    def forward(self, latent: Tensor, actions: Tensor) -> Tensor:
        members, planes = (
            len(latent),
            actions[..., None, None].expand(-1, -1, -1, *latent.shape[3:]),
        )
        hidden = unfold(self.first(fold(torch.cat([latent, planes], dim=2))), members)
        return unfold(self.second(fold(self.norm(hidden).relu())).relu(), members)


class Rollout(NamedTuple):
    """Each field is (members, steps, batch, ...)."""

    projections: Tensor  # g(ẑ_k), for k from 0 to K
    predictions: Tensor  # ŷ_k, for k from 1
    targets: Tensor  # ỹ_k, for k from 1
    known: Tensor  # false where s_k would lie beyond the episode's end

    def loss(self) -> Tensor:
        predictions, targets = (F.normalize(y, dim=-1, eps=1e-3) for y in self[1:3])
        return -((predictions * targets).sum(-1) * self.known).sum(1).mean(1)


class SPR(Objective):
    """On images the latent is the last convolution's output, and the encoder's first dense layer
    is the projection. On vectors the latent is the encoder's output, with a projection of its own.
    """

    def __init__(self, members: Members, encoder: Encoder) -> None:
        if encoder.convolutions:
            encoder = encoder.up_to_first_dense_layer()
        latent = encoder.convolutions.shape if encoder.convolutions else (encoder.width,)
        super().__init__(members, encoder, latent)
        generators, width = members.generators("spr"), encoder.width
        self.actions = members.actions
        transition = ImageTransition if encoder.convolutions else VectorTransition
        self.transition = transition(generators, latent[0], self.actions.size)
        self.prediction = Linear(generators, width, width)
        if not encoder.convolutions:
            self.projection = Linear(generators, width, width)
            self.momentum_projection = target_of(self.projection)

    def momentum_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        own = [] if self.encoder.convolutions else [(self.momentum_projection, self.projection)]
        return [*super().momentum_pairs(), *own]

    def _encode(self, encoder: Encoder, observations: Tensor, actions: Tensor) -> Tensor:
        if encoder.convolutions:
            return encoder.feature_maps(observations)
        return encoder(observations, self.shown(actions))

    def _project(self, latents: list[Tensor], momentum: bool) -> Tensor:
        if self.encoder.convolutions:
            layer = (self.momentum_encoder if momentum else self.encoder).layers[0]
        else:
            layer = self.momentum_projection if momentum else self.projection
        return layer(torch.cat(latents, dim=1).flatten(2)).unflatten(1, (len(latents), -1))

    def _as_vectors(self, actions: Tensor) -> Tensor:
        if self.actions.kind == "continuous":
            return actions
        return (
            actions[..., None] == torch.arange(self.actions.size, device=actions.device)
        ).float()

    def roll_out(self, batch: Batch) -> Rollout:
        assert batch.window
        actions, known, later = batch.window
        horizon = known.shape[1]
        latents = [self.norm(self._encode(self.encoder, batch.observations, batch.actions))]
        for action in self._as_vectors(actions[:, :-1]).unbind(1):
            latents.append(self.norm(self.transition(latents[-1], action)))
        projections = self._project(latents, momentum=False)
        predictions = self.prediction(projections[:, 1:].flatten(1, 2)).unflatten(1, (horizon, -1))

        with torch.no_grad():
            future = torch.cat([batch.next_observations, later], dim=1)
            seen = self._encode(self.momentum_encoder, future, actions[:, 1:].flatten(1, 2))
            steps = [self.momentum_norm(step) for step in seen.chunk(horizon, dim=1)]
            targets = self._project(steps, momentum=True)
        return Rollout(projections, predictions, targets, known)

    def loss(self, batch: Batch) -> Tensor:
        return self.roll_out(batch).loss()
