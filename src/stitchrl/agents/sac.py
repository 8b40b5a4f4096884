"""Soft actor-critic with a tuned temperature (Haarnoja et al. 2018), online or on a dataset."""

from typing import TypeVar

import torch
from torch import Tensor, nn

from stitchrl.agents.base import ActorCritic, Members, Metrics
from stitchrl.agents.settings import SACSettings
from stitchrl.nets.optim import Adam, polyak
from stitchrl.training.noise import Noise
from stitchrl.training.replay import Batch

S = TypeVar("S", bound=SACSettings)


class SAC(ActorCritic[S]):
    def __init__(self, members: Members[S], noise: Noise) -> None:
        super().__init__(members, noise, "gaussian")
        self.log_temperature = nn.Parameter(members.each("temperature").log())
        self.temperature_optimiser = Adam(
            [self.log_temperature], len(members), self.settings.temperature_lr
        )

    def sample(self, purpose: str, observations: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy.sample(observations, self.action_noise(purpose, observations))

    @torch.no_grad()
    def targets(self, batch: Batch) -> Tensor:
        actions, log_probs = self.sample("target", batch.next_observations)
        q = self.target_critics.minimum(batch.next_observations, actions)
        return self.backup(batch, q - self.log_temperature.exp()[:, None] * log_probs)

    def update_actor(self, batch: Batch) -> Metrics:
        actions, log_probs = self.sample("actor", batch.observations)
        entropy = -log_probs.mean(1)

        excess_entropy = entropy.detach() + self.members.actions.size  # the target is −d
        self.temperature_optimiser.minimise(self.log_temperature.exp() * excess_entropy)
        temperature = self.log_temperature.detach().exp()

        loss = -temperature * entropy - self.critics.minimum(batch.observations, actions).mean(1)
        self.actor_optimiser.minimise(loss)
        return {"actor_loss": loss, "temperature": temperature, "entropy": entropy}

    def update(self, batch: Batch, tick: int) -> Metrics:
        metrics = self.update_critics(batch) | self.update_actor(batch)
        polyak(self.target_critics, self.critics, self.settings.tau)
        return metrics

    def explore(self, observations: Tensor) -> Tensor:
        return self.sample("explore", observations)[0]
