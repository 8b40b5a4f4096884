"""Implicit Q-learning (Kostrikov et al. 2021): no action outside the data is ever valued.

V is an upper expectile of Q over the logged actions, so it stands for the best of them.
"""

import math

import torch
from torch import Tensor

from stitchrl.agents.base import Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings.constrained import IQLSettings
from stitchrl.agents.weighted import WeightedCloning
from stitchrl.nets.layers import MLP
from stitchrl.nets.optim import polyak
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise

LOWEST, HIGHEST = -5, 2  # log σ


class IQL(WeightedCloning[IQLSettings]):
    def __init__(self, members: Members[IQLSettings], noise: Noise) -> None:
        spread = ((members.each("log_std") - LOWEST) / (HIGHEST - LOWEST)).logit()
        super().__init__(members, noise, "tanh", spread)
        settings = self.settings
        sizes = [*members.observations.input_shape, *settings.hidden, 1]
        self.value = MLP(
            members.generators("value"), sizes, settings.precision, settings.critic_norm
        ).to(members.device)
        self.value_optimiser = self.adam(self.value.parameters(), settings.critic_lr)
        self.expectile = members.each("expectile")[:, None]
        self.beta = members.each("beta")[:, None]

    def gaussian(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy.best(observations), LOWEST + (HIGHEST - LOWEST) * self.spread.sigmoid()

    def next_values(self, next_observations: Tensor, batch: Batch) -> Tensor:
        return self.value(next_observations).squeeze(2)

    def predicted_values(self, observations: Tensor) -> Tensor:
        return self.value(observations).squeeze(2)

    def update_value(self, batch: Batch, q: Tensor) -> Metrics:
        advantages = q - self.value(batch.observations).squeeze(2)
        weights = torch.where(advantages < 0, 1 - self.expectile, self.expectile)
        loss = (weights * advantages.square()).mean(1)
        self.value_optimiser.minimise(loss)
        return {"value_loss": loss}

    def begin(self, step: int, count: int) -> int:
        if self.settings.cosine_decay and not self.settings.online:
            share = (1 + math.cos(math.pi * step / self.settings.steps)) / 2
            self.actor_lr.fill_(share * self.settings.actor_lr)
        return 0

    def update(self, batch: Batch, tick: int) -> Metrics:
        q = self.target_value(batch.observations, batch.actions)
        metrics = self.update_critics(batch, tick) | self.update_value(batch, q)
        with torch.no_grad():
            advantages = q - self.value(batch.observations).squeeze(2)
        policy = self.gaussian(self.actor_observations(batch))
        metrics |= self.clone(batch.actions, *policy, self.beta * advantages)
        polyak(self.target_critics, self.critics, self.settings.tau)
        return metrics
