"""DQN (Mnih et al. 2015), Double DQN (van Hasselt et al. 2016) and QR-DQN (Dabney et al. 2018)."""

from collections.abc import Mapping
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from stitchrl.agents.base import Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings import Exploration, QNetworkSettings
from stitchrl.agents.value import ValueAgent
from stitchrl.nets.optim import polyak, target_of
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise

Q = TypeVar("Q", bound=QNetworkSettings)


def of_actions(quantiles: Tensor, actions: Tensor) -> Tensor:
    """From (members, batch, actions, quantiles), those of one action for each sample."""
    chosen = actions[..., None, None].expand(-1, -1, 1, quantiles.shape[-1])
    return quantiles.gather(2, chosen).squeeze(2)


def quantile_loss(predicted: Tensor, targets: Tensor) -> Tensor:
    """A sum over the predicted quantiles, and a mean over the target's and over the batch."""
    count = predicted.shape[-1]
    levels = ((torch.arange(count, device=targets.device) + 0.5) / count).unsqueeze(-1)
    predicted, targets = torch.broadcast_tensors(predicted.unsqueeze(-1), targets.unsqueeze(-2))
    weights = torch.where(targets < predicted, 1 - levels, levels)
    return (weights * F.huber_loss(predicted, targets, reduction="none")).sum((2, 3)).mean(
        1
    ) / count


class DQN(ValueAgent[Q]):
    """The policy is the Q network. Without `quantiles` it has one output for each action."""

    def __init__(self, members: Members[Q], noise: Noise) -> None:
        super().__init__(members, noise, "argmax", members.settings[0].quantiles or 1)
        self.target_network = target_of(self.policy)
        self.critic_optimiser = self.main_optimiser(self.policy, self.settings.critic_lr)

    def next_values(self, next_observations: Tensor) -> Tensor:
        quantiles = self.target_network.action_values(next_observations)
        if self.settings.double_q():
            return of_actions(quantiles, self.policy.best(next_observations))
        return of_actions(quantiles, quantiles.mean(-1).argmax(-1))

    def td_loss(self, values: Tensor, batch: Batch) -> tuple[Tensor, Metrics]:
        predicted, targets = of_actions(values, batch.actions), self.targets(batch)
        if self.settings.quantiles:
            loss = quantile_loss(predicted, targets)
        else:
            loss = F.huber_loss(predicted, targets, reduction="none").mean((1, 2))
        return loss, {"td_loss": loss, "q": predicted.detach().mean((1, 2))}

    def loss(self, batch: Batch, tick: int) -> tuple[Tensor, Metrics]:
        return self.td_loss(self.policy.action_values(batch.observations), batch)

    def begin(self, step: int, count: int) -> int:
        if self.settings.target_every and (count - 1) % self.settings.target_every == 0:
            polyak(self.target_network, self.policy, 1)
        return 0

    def update(self, batch: Batch, tick: int) -> Metrics:
        loss, metrics = self.loss(batch, tick)
        metrics |= self.learn(self.critic_optimiser, loss, batch)
        if not self.settings.target_every:
            polyak(self.target_network, self.policy, self.settings.tau)
        return metrics

    def explore(self, observations: Tensor, step: int) -> Tensor:
        online, rows = self.settings.online, observations.shape[1]
        assert online
        epsilon = (online.epsilon or Exploration()).at(
            step - online.after, self.settings.steps - online.after
        )
        random = self.noise.integers("random action", rows) % self.members.actions.size
        greedy = self.policy.best(observations)
        return torch.where(self.noise.uniform("explore", rows) < epsilon, random, greedy)

    def adopt(self, pretrained: Mapping[str, Tensor]) -> None:
        super().adopt(pretrained)
        polyak(self.target_network, self.policy, 1)
