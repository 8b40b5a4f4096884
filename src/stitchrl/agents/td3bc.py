"""TD3+BC (Fujimoto and Gu 2021): TD3 whose actor also imitates the data."""

import torch
from torch import Tensor

from stitchrl.agents.base import ActorCritic, Members, Metrics
from stitchrl.agents.settings import TD3BCSettings
from stitchrl.nets.optim import polyak, target_of
from stitchrl.training.noise import Noise
from stitchrl.training.replay import Batch


class TD3BC(ActorCritic[TD3BCSettings]):
    def __init__(self, members: Members[TD3BCSettings], noise: Noise) -> None:
        super().__init__(members, noise, "tanh")
        self.target_policy = target_of(self.policy)
        self.period = self.settings.actor_every
        self.alpha = members.each("alpha")
        self.target_noise = members.each("target_noise")[:, None, None]
        self.exploration_noise = members.each("exploration_noise")[:, None, None]

    @torch.no_grad()
    def targets(self, batch: Batch) -> Tensor:
        limit = self.settings.target_noise_clip
        noise = self.target_noise * self.action_noise("target", batch.next_observations)
        actions = self.target_policy.best(batch.next_observations) + noise.clamp(-limit, limit)
        q = self.target_critics.minimum(batch.next_observations, actions.clamp(-1, 1))
        return self.backup(batch, q)

    def update_actor(self, batch: Batch) -> Metrics:
        actions = self.policy.best(batch.observations)
        q = self.critics.first(batch.observations, actions)
        weight = self.alpha / q.detach().abs().mean(1)
        imitation = (actions - batch.actions).square().mean((1, 2))
        loss = imitation - weight * q.mean(1)
        self.actor_optimiser.minimise(loss)
        return {"actor_loss": loss, "bc_loss": imitation}

    def update(self, batch: Batch, tick: int) -> Metrics:
        metrics = self.update_critics(batch)
        if tick == 0:
            metrics |= self.update_actor(batch)
            polyak(self.target_critics, self.critics, self.settings.tau)
            polyak(self.target_policy, self.policy, self.settings.tau)
        return metrics

    def explore(self, observations: Tensor) -> Tensor:
        noise = self.exploration_noise * self.action_noise("explore", observations)
        return (self.policy.best(observations) + noise).clamp(-1, 1)
