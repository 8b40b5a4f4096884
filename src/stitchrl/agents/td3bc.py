"""TD3+BC (Fujimoto and Gu 2021): TD3 whose actor also imitates the data."""

from torch import Tensor

from stitchrl.agents.base import Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings import TD3BCSettings
from stitchrl.agents.value import ActorCritic
from stitchrl.nets.optim import polyak, target_of
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise


class TD3BC(ActorCritic[TD3BCSettings]):
    def __init__(self, members: Members[TD3BCSettings], noise: Noise) -> None:
        super().__init__(members, noise, "tanh")
        self.target_policy = target_of(self.policy)
        self.ticks = self.settings.actor_every
        self.alpha = members.each("alpha")
        self.target_noise = members.each("target_noise")[:, None, None]
        self.exploration_noise = members.each("exploration_noise")[:, None, None]

    def next_values(self, next_observations: Tensor) -> Tensor:
        limit = self.settings.target_noise_clip
        noise = self.target_noise * self.action_noise("target", next_observations)
        actions = self.target_policy.best(next_observations) + noise.clamp(-limit, limit)
        return self.target_critics.minimum(next_observations, actions.clamp(-1, 1))

    def update_actor(self, batch: Batch) -> Metrics:
        observations = self.actor_observations(batch)
        actions = self.policy.best(observations)
        q = self.critics.first(observations, actions)
        weight = self.alpha / q.detach().abs().mean(1)
        imitation = (actions - batch.actions).square().mean((1, 2))
        loss = imitation - weight * q.mean(1)
        self.actor_optimiser.minimise(loss)
        return {"actor_loss": loss, "bc_loss": imitation}

    def update(self, batch: Batch, tick: int) -> Metrics:
        metrics = self.update_critics(batch, tick)
        if tick == 0:
            metrics |= self.update_actor(batch)
            polyak(self.target_critics, self.critics, self.settings.tau)
            polyak(self.target_policy, self.policy, self.settings.tau)
        return metrics

    def explore(self, observations: Tensor, step: int) -> Tensor:
        noise = self.exploration_noise * self.action_noise("explore", observations)
        return (self.policy.best(observations) + noise).clamp(-1, 1)
