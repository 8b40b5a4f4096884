"""Soft actor-critic with a tuned temperature (Haarnoja et al. 2018), online or on a dataset."""

from typing import TypeVar

from torch import Tensor, nn

from stitchrl.agents.base import Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings import SACSettings
from stitchrl.agents.value import ActorCritic
from stitchrl.nets.optim import polyak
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

    def next_values(self, next_observations: Tensor) -> Tensor:
        actions, log_probs = self.sample("target", next_observations)
        q = self.target_critics.minimum(next_observations, actions)
        return q - self.log_temperature.exp()[:, None] * log_probs

    def update_actor(self, batch: Batch) -> Metrics:
        observations = self.actor_observations(batch)
        actions, log_probs = self.sample("actor", observations)
        entropy = -log_probs.mean(1)

        excess_entropy = entropy.detach() + self.members.actions.size  # the target is −d
        self.temperature_optimiser.minimise(self.log_temperature.exp() * excess_entropy)
        temperature = self.log_temperature.detach().exp()

        loss = -temperature * entropy - self.critics.minimum(observations, actions).mean(1)
        self.actor_optimiser.minimise(loss)
        return {"actor_loss": loss, "temperature": temperature, "entropy": entropy}

    def update(self, batch: Batch, tick: int) -> Metrics:
        metrics = self.update_critics(batch, tick) | self.update_actor(batch)
        polyak(self.target_critics, self.critics, self.settings.tau)
        return metrics

    def explore(self, observations: Tensor, step: int) -> Tensor:
        return self.sample("explore", observations)[0]
