"""What the agents that learn values share."""

from collections.abc import Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor

from stitchrl.agents.base import Agent, Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings.value import ActorCriticSettings, RewardSettings
from stitchrl.data.dataset import Dataset
from stitchrl.nets.critics import Critics
from stitchrl.nets.optim import polyak, target_of
from stitchrl.nets.policy import Head
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise

V = TypeVar("V", bound=RewardSettings)
A = TypeVar("A", bound=ActorCriticSettings)


class ValueAgent(Agent[V]):
    def __init__(self, members: Members[V], noise: Noise, head: Head, **shape: Any) -> None:
        super().__init__(members, noise, head, **shape)
        self.discount = members.each("discount")[:, None]
        self.reward_scale = members.each("reward_scale")[:, None]
        self.reward_shift = members.each("reward_shift")[:, None]
        self.unit = 1.0  # what `return_range` multiplies rewards by

    def read(self, dataset: Dataset) -> None:
        if self.settings.return_range:
            self.unit = self.settings.return_range / dataset.return_range()
            self.reward_scale.mul_(self.unit)
            self.reward_shift.mul_(self.unit)

    def training_rewards(self, rewards: Tensor) -> Tensor:
        limit = self.settings.reward_clip
        rewards = rewards.clamp(-limit, limit) if limit else rewards
        return torch.addcmul(self.reward_shift, self.reward_scale, rewards)

    def returns_to_go(self, rewards: Tensor, goes_on: Tensor) -> Tensor:
        """Each member's discounted sums over rows in order. Each pass doubles their reach."""
        sums, factors, reach = self.training_rewards(rewards), self.discount * goes_on, 1
        while reach < len(rewards):
            sums[:, :-reach] += factors[:, :-reach] * sums[:, reach:]
            factors[:, :-reach] = factors[:, :-reach] * factors[:, reach:]
            reach *= 2
        return sums

    def next_values(self, next_observations: Tensor, batch: Batch) -> Tensor:
        """What a target bootstraps from: (members, batch), or with a last axis of quantiles."""
        raise NotImplementedError

    def backup(self, batch: Batch, next_values: Tensor) -> Tensor:
        rewards = self.training_rewards(batch.rewards)
        discounts = self.discount * batch.continues
        if next_values.ndim == 3:
            rewards, discounts = rewards.unsqueeze(-1), discounts.unsqueeze(-1)
        return torch.addcmul(rewards, discounts, next_values)

    def averaged_backup(self, batch: Batch, next_values: Tensor) -> Tensor:
        """From the values of all the augmentations of s', as in DrQ."""
        if batch.other_successors:
            next_values = next_values.unflatten(1, (1 + len(batch.other_successors), -1)).mean(1)
        return self.backup(batch, next_values)

    @torch.no_grad()
    def targets(self, batch: Batch) -> Tensor:
        """What Q regresses on."""
        return self.averaged_backup(batch, self.next_values(batch.successors(), batch))


class ActorCritic(ValueAgent[A]):
    def __init__(
        self, members: Members[A], noise: Noise, head: Head, details: dict[str, Any] | None = None
    ) -> None:
        super().__init__(members, noise, head, details=details)
        settings = self.settings
        self.critics = Critics(
            members.generators("critics"),
            settings.critics,
            members.observations.input_shape[0] + members.actions.size,
            settings.hidden,
            settings.precision,
            settings.critic_norm,
        ).to(members.device)
        self.target_critics = target_of(self.critics)
        self.actor_optimiser = self.adam(self.policy.parameters(), settings.actor_lr)
        self.critic_optimiser = self.main_optimiser(self.critics, settings.critic_lr)

    def value_of(self, observations: Tensor, actions: Tensor) -> Tensor:
        """What an actor climbs."""
        return self.critics.minimum(observations, actions)

    def predicted_values(self, observations: Tensor) -> Tensor:
        return self.value_of(observations, self.policy.best(observations))

    def target_value(self, observations: Tensor, actions: Tensor) -> Tensor:
        return self.target_critics.minimum(observations, actions)

    def critic_loss(self, batch: Batch, tick: int) -> tuple[Tensor, Metrics]:
        q = self.critics(batch.observations, batch.actions)
        loss = td_loss(q, self.targets(batch))
        return loss, {"td_loss": loss, "q": q.detach().mean((1, 2))}

    def update_critics(self, batch: Batch, tick: int) -> Metrics:
        loss, metrics = self.critic_loss(batch, tick)
        return metrics | self.learn(self.critic_optimiser, loss, batch)

    def update_actor(self, batch: Batch) -> Metrics:
        raise NotImplementedError

    def update(self, batch: Batch, tick: int) -> Metrics:
        metrics = self.update_critics(batch, tick) | self.update_actor(batch)
        polyak(self.target_critics, self.critics, self.settings.tau)
        return metrics

    def actor_observations(self, batch: Batch) -> Tensor:
        spared = self.settings.augment and self.settings.augment.critic_only
        return (self.unaugmented(batch) if spared else batch).observations

    def adopt(self, pretrained: Mapping[str, Tensor]) -> None:
        super().adopt(pretrained)
        polyak(self.target_critics, self.critics, 1)


def td_loss(q: Tensor, targets: Tensor) -> Tensor:
    """A mean over the batch and a sum over the critics."""
    return (q - targets.unsqueeze(1)).square().mean(2).sum(1)
