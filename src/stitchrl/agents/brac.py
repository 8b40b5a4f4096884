"""Behaviour regularised actor critic (Wu et al. 2019): pay for diverging from a cloned policy.

BRAC-p charges the actor for it. BRAC-v also charges the target, so later divergence counts too.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from stitchrl.agents.base import Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings.constrained import BRACSettings
from stitchrl.agents.value import ActorCritic
from stitchrl.models.behaviour import Behaviour
from stitchrl.nets.gaussian import log_normal
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise


class BRAC(ActorCritic[BRACSettings]):
    def __init__(self, members: Members[BRACSettings], noise: Noise) -> None:
        super().__init__(members, noise, "gaussian")
        self.behaviour = Behaviour(members, self.settings.behaviour()).requires_grad_(False)
        self.alpha = members.each("alpha")[:, None]
        self.q_weight = torch.ones((), device=members.device)

    def adopt_model(self, fitted: Mapping[str, Tensor]) -> None:
        self.behaviour.adopt(fitted)

    def begin(self, step: int, count: int) -> int:
        self.q_weight.fill_(step >= self.settings.warmup_steps())
        return 0

    def draw(self, purpose: str, policy: tuple[Tensor, Tensor]) -> Tensor:
        mean, log_std = policy
        return torch.addcmul(mean, log_std.exp(), self.action_noise(purpose, mean)).tanh()

    def divergence(
        self, purpose: str, observations: Tensor, policy: tuple[Tensor, Tensor]
    ) -> Tensor:
        """KL(π ‖ μ̂) from samples. Before the tanh, whose terms cancel."""
        mean, log_std = (part.unsqueeze(1) for part in policy)
        noise = self.noise.normal(purpose, self.settings.divergence_samples, *mean.shape[2:])
        own = log_normal(noise, log_std).sum(3)
        cloned = self.behaviour(observations).log_density(torch.addcmul(mean, log_std.exp(), noise))
        return (own - cloned).mean(1)

    def next_values(self, next_observations: Tensor, batch: Batch) -> Tensor:
        policy = self.policy.gaussian(next_observations)
        q = self.target_value(next_observations, self.draw("target", policy))
        if self.settings.penalty == "policy":
            return q
        return q - self.alpha * self.divergence("later divergence", next_observations, policy)

    def update_actor(self, batch: Batch) -> Metrics:
        observations = self.actor_observations(batch)
        policy = self.policy.gaussian(observations)
        divergence = self.divergence("divergence", observations, policy)
        q = self.value_of(observations, self.draw("actor", policy))
        loss = (self.alpha * divergence - self.q_weight * q).mean(1)
        self.actor_optimiser.minimise(loss)
        return {"actor_loss": loss, "divergence": divergence.mean(1)}

    def explore(self, observations: Tensor, step: int) -> Tensor:
        return self.draw("explore", self.policy.gaussian(observations))
