"""Fisher-BRC (Kostrikov et al. 2021): Q is the behaviour's log-density plus a smooth offset.

Away from the data the log-density falls, and a penalty on the offset's slope lets Q fall with it.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from stitchrl.agents.base import Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.sac import SAC
from stitchrl.agents.settings.constrained import FisherBRCSettings
from stitchrl.agents.value import td_loss
from stitchrl.models.behaviour import Behaviour
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise


class FisherBRC(SAC[FisherBRCSettings]):
    """`critics` are the offsets."""

    def __init__(self, members: Members[FisherBRCSettings], noise: Noise) -> None:
        super().__init__(members, noise)
        self.behaviour = Behaviour(members, self.settings.behaviour()).requires_grad_(False)
        self.gradient_penalty = members.each("gradient_penalty")

    def adopt_model(self, fitted: Mapping[str, Tensor]) -> None:
        self.behaviour.adopt(fitted)

    def value_of(self, observations: Tensor, actions: Tensor) -> Tensor:
        offset = self.critics.minimum(observations, actions)
        return offset + self.behaviour(observations).log_prob(actions)

    def next_values(self, next_observations: Tensor, batch: Batch) -> Tensor:
        actions = self.sample("target", next_observations)[0]
        offset = self.target_value(next_observations, actions)
        return offset + self.behaviour(next_observations).log_prob(actions)

    def critic_loss(self, batch: Batch, tick: int) -> tuple[Tensor, Metrics]:
        with torch.no_grad():
            log_probs = self.behaviour(batch.observations).log_prob(batch.actions)
            proposed = self.sample("penalty", batch.observations)[0]
        q = self.critics(batch.observations, batch.actions) + log_probs.unsqueeze(1)
        td = td_loss(q, self.targets(batch))
        slopes = self.critics.slopes(batch.observations, proposed)
        penalty = self.gradient_penalty * slopes.square().sum(3).mean(2).sum(1)
        return td + penalty, {"td_loss": td, "q": q.detach().mean((1, 2)), "penalty": penalty}
