"""What the agents that learn values share."""

from collections.abc import Mapping
from typing import TypeVar

import torch
from torch import Tensor

from stitchrl.agents.base import Agent, Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings import ActorCriticSettings, ValueSettings
from stitchrl.nets.critics import Critics
from stitchrl.nets.optim import polyak, target_of
from stitchrl.nets.policy import Head
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise

V = TypeVar("V", bound=ValueSettings)
A = TypeVar("A", bound=ActorCriticSettings)


class ValueAgent(Agent[V]):
    def __init__(self, members: Members[V], noise: Noise, head: Head, quantiles: int = 1) -> None:
        super().__init__(members, noise, head, quantiles)
        self.discount = members.each("discount")[:, None]
        self.reward_scale = members.each("reward_scale")[:, None]
        self.reward_shift = members.each("reward_shift")[:, None]

    def next_values(self, next_observations: Tensor) -> Tensor:
        """What a target bootstraps from: (members, batch), or with a last axis of quantiles."""
        raise NotImplementedError

    def backup(self, batch: Batch, next_values: Tensor) -> Tensor:
        limit = self.settings.reward_clip
        rewards = batch.rewards.clamp(-limit, limit) if limit else batch.rewards
        rewards = torch.addcmul(self.reward_shift, self.reward_scale, rewards)
        discounts = self.discount * batch.continues
        if next_values.ndim == 3:
            rewards, discounts = rewards.unsqueeze(-1), discounts.unsqueeze(-1)
        return torch.addcmul(rewards, discounts, next_values)

    @torch.no_grad()
    def targets(self, batch: Batch) -> Tensor:
        """What Q regresses on, averaged over the augmentations of s' as in DrQ."""
        if not batch.other_successors:
            return self.backup(batch, self.next_values(batch.next_observations))
        draws = [batch.next_observations, *batch.other_successors]
        values = self.next_values(torch.cat(draws, dim=1))
        return self.backup(batch, values.unflatten(1, (len(draws), -1)).mean(1))


class ActorCritic(ValueAgent[A]):
    def __init__(self, members: Members[A], noise: Noise, head: Head) -> None:
        super().__init__(members, noise, head)
        settings = self.settings
        self.critics = Critics(
            members.generators("critics"),
            settings.critics,
            members.observations.input_shape[0] + members.actions.size,
            settings.hidden,
            settings.precision,
        ).to(members.device)
        self.target_critics = target_of(self.critics)
        self.actor_optimiser = self.adam(self.policy.parameters(), settings.actor_lr)
        self.critic_optimiser = self.main_optimiser(self.critics, settings.critic_lr)

    def critic_loss(self, batch: Batch, tick: int) -> tuple[Tensor, Metrics]:
        q = self.critics(batch.observations, batch.actions)
        loss = td_loss(q, self.targets(batch))
        return loss, {"td_loss": loss, "q": q.detach().mean((1, 2))}

    def update_critics(self, batch: Batch, tick: int) -> Metrics:
        loss, metrics = self.critic_loss(batch, tick)
        return metrics | self.learn(self.critic_optimiser, loss, batch)

    def actor_observations(self, batch: Batch) -> Tensor:
        spared = self.settings.augment and self.settings.augment.critic_only
        return (self.unaugmented(batch) if spared else batch).observations

    def adopt(self, pretrained: Mapping[str, Tensor]) -> None:
        super().adopt(pretrained)
        polyak(self.target_critics, self.critics, 1)


def td_loss(q: Tensor, targets: Tensor) -> Tensor:
    """A mean over the batch and a sum over the critics."""
    return (q - targets.unsqueeze(1)).square().mean(2).sum(1)
