"""Adversarially trained actor critic (Cheng et al. 2022).

The critic looks for the values that fit the data and make the policy look worst beside the data's
own; a much slower actor improves against it. ATAC0's critic lowers the policy's value outright.
"""

import torch
from torch import Tensor

from stitchrl.agents.base import Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.sac import SAC
from stitchrl.agents.settings.pessimistic import ATACSettings
from stitchrl.agents.value import td_loss
from stitchrl.data.dataset import Dataset
from stitchrl.nets.gaussian import log_normal, log_slope, unsquashed
from stitchrl.nets.optim import polyak
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise

WARMING_UP = 1  # a tick


class ATAC(SAC[ATACSettings]):
    ticks = 2

    def __init__(self, members: Members[ATACSettings], noise: Noise) -> None:
        super().__init__(members, noise)
        self.beta = members.each("beta")
        self.actor_lr = torch.zeros((), device=members.device)
        self.actor_optimiser = self.adam(self.policy.parameters(), self.actor_lr)

    def read(self, dataset: Dataset) -> None:
        super().read(dataset)
        self.starts = torch.from_numpy(dataset.first_observations()).to(self.members.device)

    def begin(self, step: int, count: int) -> int:
        warmup = self.settings.warmup_steps()
        self.actor_lr.fill_(self.settings.critic_lr if step < warmup else self.settings.slow_lr())
        if step == warmup:
            self.log_temperature.detach().copy_(self.members.each("temperature").log())
            self.temperature_optimiser.reset()
            self.actor_optimiser.reset()
        return WARMING_UP if step < warmup else 0

    def pessimism(self, batch: Batch, q: Tensor, actions: Tensor) -> Tensor:
        """What the critics push down, summed over them."""
        if self.settings.pessimism == "relative":
            return (self.critics(batch.observations, actions) - q).mean(2).sum(1)
        with torch.no_grad():
            rows = self.noise.integers("starts", q.shape[2]) % len(self.starts)
            starts = self.policy.scale(self.starts[rows])
            actions = self.sample("at starts", starts)[0]
        return self.critics(starts, actions).mean(2).sum(1)

    def bellman_error(self, batch: Batch, q: Tensor) -> Tensor:
        """Half against the target critics, and half a residual whose gradient reaches s' too."""
        successors = batch.successors()
        with torch.no_grad():
            actions = self.sample("target", successors)[0]
            targets = self.averaged_backup(batch, self.target_value(successors, actions))
        later = self.critics(batch.next_observations, actions[:, : q.shape[2]])
        residuals = q - self.backup(batch, later.mT).mT
        return (td_loss(q, targets) + residuals.square().mean(2).sum(1)) / 2

    def log_likelihood(self, observations: Tensor, actions: Tensor) -> Tensor:
        mean, log_std = self.policy.gaussian(observations)
        u = unsquashed(actions)
        return (log_normal((u - mean) / log_std.exp(), log_std) - log_slope(u)).sum(2)

    @torch.no_grad()
    def project_critics(self) -> None:
        for name, weight in self.critics.named_parameters():
            if name.endswith("weight"):
                norms = torch.linalg.vector_norm(weight, dim=(1, 2), keepdim=True)
                weight.mul_((self.settings.max_norm / norms).clamp(max=1))

    def update(self, batch: Batch, tick: int) -> Metrics:
        observations = self.actor_observations(batch)
        actions, log_probs = self.sample("actor", observations)

        q = self.critics(batch.observations, batch.actions)
        error = self.bellman_error(batch, q)
        metrics = {"td_loss": error, "q": q.detach().mean((1, 2))}
        loss = self.beta * error
        if tick != WARMING_UP:
            metrics["penalty"] = self.pessimism(batch, q, actions.detach())
            loss = loss + metrics["penalty"]
        metrics |= self.learn(self.critic_optimiser, loss / self.beta.clamp(min=1), batch)
        self.project_critics()

        entropy = -log_probs.mean(1)
        excess_entropy = entropy.detach() + self.members.actions.size
        self.temperature_optimiser.minimise(self.log_temperature * excess_entropy)
        temperature = self.log_temperature.detach().exp()
        if tick == WARMING_UP:
            gain = self.log_likelihood(observations, batch.actions)
        else:
            gain = self.critics.first(observations, actions)
        loss = -(gain.mean(1) + temperature * entropy) / temperature.clamp(min=1)
        self.actor_optimiser.minimise(loss)

        polyak(self.target_critics, self.critics, self.settings.tau)
        return metrics | {"actor_loss": loss, "temperature": temperature, "entropy": entropy}
