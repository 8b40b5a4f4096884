"""DQN (Mnih et al. 2015), Double DQN (van Hasselt et al. 2016) and QR-DQN (Dabney et al. 2018)."""

from collections.abc import Mapping
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from stitchrl.agents.base import Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings.online import Exploration
from stitchrl.agents.settings.value import QNetworkSettings
from stitchrl.agents.value import ValueAgent
from stitchrl.nets.optim import polyak, target_of
from stitchrl.nets.policy import Head
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise

Q = TypeVar("Q", bound=QNetworkSettings)


def of_actions(quantiles: Tensor, actions: Tensor) -> Tensor:
    """From (members, batch, actions, quantiles), those of one action for each sample."""
    chosen = actions[..., None, None].expand(-1, -1, 1, quantiles.shape[-1])
    return quantiles.gather(2, chosen).squeeze(2)


def quantile_loss(predicted: Tensor, targets: Tensor) -> Tensor:
    """Σ_i mean_j |τ_i − 1[y_j < θ_i]| · Huber(y_j − θ_i), averaged over the batch.

    Forming all pairs would take a third of an update on images. Huber's loss is a polynomial
    between θ − 1, θ and θ + 1, so running sums of 1, y and y² over the sorted targets suffice.
    """
    theta, y = predicted.double(), targets.double().sort().values  # differences of sums cancel
    count = theta.shape[-1]
    tau = (torch.arange(count, device=y.device) + 0.5) / count
    running = F.pad(torch.stack([torch.ones_like(y), y, y.square()]).cumsum(-1), (1, 0))
    below = [
        running.gather(-1, torch.searchsorted(y, theta.detach() + edge).expand(3, -1, -1, -1))
        for edge in (-1, 0, 1)
    ]

    def near(sums: Tensor) -> Tensor:  # Σ (y − θ)² / 2
        return (sums[2] - 2 * theta * sums[1] + theta.square() * sums[0]) / 2

    def far(sums: Tensor) -> Tensor:  # Σ |y − θ| − ½, with all y on one side
        return (sums[1] - theta * sums[0]).abs() - sums[0] / 2

    too_high = far(below[0]) + near(below[1] - below[0])
    too_low = near(below[2] - below[1]) + far(running[..., -1:] - below[2])
    return ((1 - tau) * too_high + tau * too_low).mean((1, 2)).float()


class DQN(ValueAgent[Q]):
    """The policy is the Q network. Without `quantiles` it has one output for each action."""

    def __init__(self, members: Members[Q], noise: Noise, head: Head = "argmax") -> None:
        super().__init__(members, noise, head, quantiles=members.settings[0].quantiles or 1)
        self.target_network = target_of(self.policy)
        self.critic_optimiser = self.main_optimiser(self.policy, self.settings.critic_lr)

    def next_values(self, next_observations: Tensor, batch: Batch) -> Tensor:
        quantiles = self.target_network.action_values(next_observations)
        if self.settings.double_q():
            return of_actions(quantiles, self.policy.best(next_observations))
        return of_actions(quantiles, quantiles.mean(-1).argmax(-1))

    def predicted_values(self, observations: Tensor) -> Tensor:
        values = self.policy.action_values(observations)
        return of_actions(values, self.policy.best(observations)).mean(2)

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
