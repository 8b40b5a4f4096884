"""AWAC (Nair et al. 2020): clone the logged actions that beat the policy's own."""

import torch
from torch import Tensor

from stitchrl.agents.base import Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings.constrained import AWACSettings
from stitchrl.agents.weighted import WeightedCloning
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise


class AWAC(WeightedCloning[AWACSettings]):
    def __init__(self, members: Members[AWACSettings], noise: Noise) -> None:
        super().__init__(members, noise, "clipped", spread=members.each("log_std"))
        self.temperature = members.each("temperature")[:, None]

    def gaussian(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy(observations), self.spread.clamp(-20, 2)

    def next_values(self, next_observations: Tensor, batch: Batch) -> Tensor:
        actions = self.draw("target", *self.gaussian(next_observations))
        return self.target_value(next_observations, actions)

    def update_actor(self, batch: Batch) -> Metrics:
        observations = self.actor_observations(batch)
        policy = self.gaussian(observations)
        with torch.no_grad():
            both = torch.stack([batch.actions, self.draw("actor", *policy)], dim=1)
            logged, own = self.critics.of_many(observations, both).amin(1).unbind(1)
        return self.clone(batch.actions, *policy, (logged - own) / self.temperature)
