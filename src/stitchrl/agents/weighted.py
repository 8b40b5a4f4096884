"""Advantage-weighted regression (Peng et al. 2019): the actor of IQL and AWAC."""

from typing import TypeVar

import torch
from torch import Tensor, nn

from stitchrl.agents.base import Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings.constrained import WeightedSettings
from stitchrl.agents.value import ActorCritic
from stitchrl.nets.gaussian import log_normal
from stitchrl.nets.policy import Head
from stitchrl.training.noise import Noise

S = TypeVar("S", bound=WeightedSettings)


class WeightedCloning(ActorCritic[S]):
    """The policy is a Gaussian that is not squashed, with a σ that ignores the state."""

    def __init__(self, members: Members[S], noise: Noise, head: Head, spread: Tensor) -> None:
        super().__init__(members, noise, head)
        self.max_weight = members.each("max_weight")[:, None]
        self.spread = nn.Parameter(spread[:, None, None].repeat(1, 1, members.actions.size))
        self.actor_lr = torch.tensor(self.settings.actor_lr, device=members.device)
        self.actor_optimiser = self.adam([*self.policy.parameters(), self.spread], self.actor_lr)

    def gaussian(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and log σ."""
        raise NotImplementedError

    @torch.no_grad()
    def draw(self, purpose: str, mean: Tensor, log_std: Tensor) -> Tensor:
        return torch.addcmul(mean, log_std.exp(), self.action_noise(purpose, mean)).clamp(-1, 1)

    def clone(self, actions: Tensor, mean: Tensor, log_std: Tensor, log_weights: Tensor) -> Metrics:
        weights = log_weights.exp().minimum(self.max_weight)
        log_probs = log_normal((actions - mean) / log_std.exp(), log_std).sum(2)
        loss = -(weights * log_probs).mean(1)
        self.actor_optimiser.minimise(loss)
        return {"actor_loss": loss, "weight": weights.mean(1)}

    def explore(self, observations: Tensor, step: int) -> Tensor:
        return self.draw("explore", *self.gaussian(observations))
