"""CURL (Laskin et al. 2020): tell two views of one observation from views of the others."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn

from stitchrl.agents.members import Members
from stitchrl.augment.augmenter import Augmenter
from stitchrl.augment.settings import Augment
from stitchrl.nets.encoder import Encoder
from stitchrl.ssl.base import Objective
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise


class CURL(Objective):
    def __init__(
        self, members: Members, encoder: Encoder, noise: Noise, scale: Callable[[Tensor], Tensor]
    ) -> None:
        super().__init__(members, encoder, [encoder.width])
        usual = Augment(kind="crop" if members.observations.pixels else "amplitude")
        views = [replace(own.augment or usual, p_aug=1.0) for own in members.settings]
        self.views = Augmenter(views, noise, scale)
        shape = (encoder.width, encoder.width)
        matrices = [torch.rand(shape, generator=each) for each in members.generators("curl")]
        self.bilinear = nn.Parameter(torch.stack(matrices))

    def logits(self, batch: Batch) -> Tensor:
        """Row i scores the query of sample i against every key of its own member's batch."""
        assert batch.raw
        raw, actions = batch.raw.observations, self.shown(batch.actions)
        queries = self.norm(self.encoder(self.views.afresh("query", raw), actions))
        with torch.no_grad():
            keys = self.momentum_norm(self.momentum_encoder(self.views.afresh("key", raw), actions))
        return queries @ self.bilinear @ keys.mT

    def loss(self, batch: Batch) -> Tensor:
        return -self.logits(batch).log_softmax(-1).diagonal(dim1=1, dim2=2).mean(1)
