"""Soft actor-critic with a tuned temperature (Haarnoja et al. 2018), online or on a dataset."""

from typing import TypeVar

import torch
from torch import Tensor, nn

from stitchrl.agents.base import Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings.baselines import SACSettings
from stitchrl.agents.value import ActorCritic
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise

S = TypeVar("S", bound=SACSettings)


class SAC(ActorCritic[S]):
    def __init__(self, members: Members[S], noise: Noise) -> None:
        super().__init__(members, noise, "gaussian")
        self.log_temperature = nn.Parameter(members.each("temperature").log())
        self.temperature_optimiser = self.adam([self.log_temperature], self.settings.temperature_lr)

    def sample(self, purpose: str, observations: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy.sample(observations, self.action_noise(purpose, observations))

    def target_value(self, observations: Tensor, actions: Tensor) -> Tensor:
        """With `target_subset`, the minimum over critics drawn anew for each update, as in REDQ."""
        if not (count := self.settings.target_subset):
            return super().target_value(observations, actions)
        chosen = self.noise.uniform("subset", self.critics.count).argsort(1)[:, :count, None]
        return torch.take_along_dim(self.target_critics(observations, actions), chosen, 1).amin(1)

    def next_values(self, next_observations: Tensor, batch: Batch) -> Tensor:
        actions, log_probs = self.sample("target", next_observations)
        q = self.target_value(next_observations, actions)
        return q - self.log_temperature.exp()[:, None] * log_probs

    def update_actor(self, batch: Batch) -> Metrics:
        observations = self.actor_observations(batch)
        actions, log_probs = self.sample("actor", observations)
        entropy = -log_probs.mean(1)

        excess_entropy = entropy.detach() + self.members.actions.size  # the target is −d
        self.temperature_optimiser.minimise(self.log_temperature.exp() * excess_entropy)
        temperature = self.log_temperature.detach().exp()

        loss = -temperature * entropy - self.value_of(observations, actions).mean(1)
        self.actor_optimiser.minimise(loss)
        return {"actor_loss": loss, "temperature": temperature, "entropy": entropy}

    def explore(self, observations: Tensor, step: int) -> Tensor:
        return self.sample("explore", observations)[0]
