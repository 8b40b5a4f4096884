"""TD3's loop (Fujimoto et al. 2018), to which TD3+BC and ReBRAC add their own actor's loss."""

from typing import TypeVar

from torch import Tensor

from stitchrl.agents.base import Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings.constrained import TD3Settings
from stitchrl.agents.value import ActorCritic
from stitchrl.nets.optim import polyak, target_of
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise

S = TypeVar("S", bound=TD3Settings)


class TD3(ActorCritic[S]):
    def __init__(self, members: Members[S], noise: Noise) -> None:
        super().__init__(members, noise, "tanh")
        self.target_policy = target_of(self.policy)
        self.ticks = self.settings.actor_every
        self.target_noise = members.each("target_noise")[:, None, None]
        self.exploration_noise = members.each("exploration_noise")[:, None, None]

    def smoothed_actions(self, next_observations: Tensor) -> Tensor:
        limit = self.settings.target_noise_clip
        noise = self.target_noise * self.action_noise("target", next_observations)
        actions = self.target_policy.best(next_observations) + noise.clamp(-limit, limit)
        return actions.clamp(-1, 1)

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
