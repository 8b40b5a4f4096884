"""Conservative Q-learning (Kumar et al. 2020): SAC whose critics push down unseen actions."""

import math

import torch
from torch import Tensor, nn

from stitchrl.agents.base import Members, Metrics, td_loss
from stitchrl.agents.sac import SAC
from stitchrl.agents.settings import CQLSettings
from stitchrl.nets.optim import Adam
from stitchrl.training.noise import Noise
from stitchrl.training.replay import Batch


class CQL(SAC[CQLSettings]):
    def __init__(self, members: Members[CQLSettings], noise: Noise) -> None:
        super().__init__(members, noise)
        self.alpha = members.each("alpha")
        self.tuned = self.settings.target_gap is not None
        if self.tuned:
            self.target_gap = members.each("target_gap")
            self.log_multiplier = nn.Parameter(torch.zeros_like(self.alpha))
            self.multiplier_optimiser = Adam(
                [self.log_multiplier], len(members), self.settings.alpha_lr
            )

    @torch.no_grad()
    def targets(self, batch: Batch) -> Tensor:
        """Unlike SAC's, they take the mean action and no entropy term."""
        actions = self.policy.best(batch.next_observations)
        return self.backup(batch, self.target_critics.minimum(batch.next_observations, actions))

    @torch.no_grad()
    def proposals(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Actions from π(·|s), π(·|s') and the uniform distribution, with their log-densities."""
        shape = (self.settings.action_samples, *batch.actions.shape[1:])
        now = self.policy.sample(batch.observations, self.noise.normal("now", *shape))
        later = self.policy.sample(batch.next_observations, self.noise.normal("later", *shape))
        uniform = 2 * self.noise.uniform("uniform", *shape) - 1
        log_uniform = torch.full_like(now[1], -self.members.actions.size * math.log(2))
        return (
            torch.cat([now[0], later[0], uniform], dim=1),
            torch.cat([now[1], later[1], log_uniform], dim=1),
        )

    def values_and_gap(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Q(s, a), and how far the soft maximum of Q(s, ·) lies above it, from one pass."""
        proposed, log_densities = self.proposals(batch)
        actions = torch.cat([batch.actions.unsqueeze(1), proposed], dim=1)
        count = actions.shape[1]
        values = self.critics(batch.observations.repeat(1, count, 1), actions.flatten(1, 2))
        logged, others = values.unflatten(2, (count, -1)).split([1, count - 1], dim=2)
        q = logged.squeeze(2)
        soft_maximum = (others - log_densities.unsqueeze(1)).logsumexp(2)
        return q, (soft_maximum - q).mean(2)

    def multiplier(self) -> Tensor:
        return self.log_multiplier.exp().clamp(max=1e6)

    def update_critics(self, batch: Batch) -> Metrics:
        q, gap = self.values_and_gap(batch)
        alpha = self.alpha
        if self.tuned:
            gap = gap - self.target_gap[:, None]
            self.multiplier_optimiser.minimise(-self.multiplier() * alpha * gap.detach().mean(1))
            alpha = alpha * self.multiplier().detach()
        td, penalty = td_loss(q, self.targets(batch)), alpha * gap.sum(1)
        self.critic_optimiser.minimise(td + penalty)
        return {"td_loss": td, "penalty": penalty, "alpha": alpha, "q": q.detach().mean((1, 2))}
