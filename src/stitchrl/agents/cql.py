"""Conservative Q-learning (Kumar et al. 2020): push down the values of actions not in the data.

On continuous actions it extends SAC, and on discrete ones DQN with double Q.
"""

import math

import torch
from torch import Tensor, nn

from stitchrl.agents.base import Metrics
from stitchrl.agents.dqn import DQN
from stitchrl.agents.members import Members
from stitchrl.agents.sac import SAC
from stitchrl.agents.settings.pessimistic import CQLSettings
from stitchrl.agents.value import ValueAgent, td_loss
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise

WITHOUT_PENALTY = 1  # the tick on which α is 0 for the whole pack, which saves most of the cost


class Conservative(ValueAgent[CQLSettings]):
    """The penalty's weight: fixed, on a schedule online, or times a tuned multiplier."""

    def set_up_penalty(self) -> None:
        online = self.settings.online
        augment = self.settings.augment
        self.penalises_clean = bool(augment and augment.no_c_aug)
        replaced = online and online.alpha is not None
        self.first_alpha = self.members.each("online.alpha" if replaced else "alpha")
        self.alpha, self.decay = self.first_alpha.clone(), 1.0
        tuned_online = online and online.target_gap is not None
        self.tuned = tuned_online or self.settings.target_gap is not None
        if self.tuned:
            self.target_gap = self.members.each(
                "online.target_gap" if tuned_online else "target_gap"
            )
            self.log_multiplier = nn.Parameter(torch.zeros_like(self.alpha))
            self.multiplier_optimiser = self.adam([self.log_multiplier], self.settings.alpha_lr)
        if online and 0 in (online.alpha, online.alpha_decay):
            self.ticks = 2

    def begin(self, step: int, count: int) -> int:
        super().begin(step, count)
        if not (online := self.settings.online):
            return 0
        if (decay := online.decay_at(step)) != self.decay:
            self.decay = decay
            self.alpha.copy_(decay * self.first_alpha)
        return WITHOUT_PENALTY if self.ticks == 2 and 0 in (online.alpha, decay) else 0

    def multiplier(self) -> Tensor:
        return self.log_multiplier.exp().clamp(max=1e6)

    def penalise(self, td: Tensor, gap: Tensor, metrics: Metrics) -> tuple[Tensor, Metrics]:
        """Add the penalty on `gap`, which is (members, critics)."""
        alpha = self.alpha
        if self.tuned:
            gap = gap - self.target_gap[:, None]
            self.multiplier_optimiser.minimise(-self.multiplier() * alpha * gap.detach().mean(1))
            alpha = alpha * self.multiplier().detach()
        penalty = alpha * gap.sum(1)
        return td + penalty, metrics | {"penalty": penalty, "alpha": alpha}


class CQL(Conservative, SAC[CQLSettings]):
    def __init__(self, members: Members[CQLSettings], noise: Noise) -> None:
        super().__init__(members, noise)
        self.set_up_penalty()

    def next_values(self, next_observations: Tensor, batch: Batch) -> Tensor:
        """Unlike SAC's, they take the mean action and no entropy term."""
        return self.target_value(next_observations, self.policy.best(next_observations))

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
        if self.settings.gradient_samples:
            return self.resampled(batch, proposed, log_densities, self.settings.gradient_samples)
        q, others = self.logged_and_others(batch, proposed)
        soft_maximum = (self.calibrated(others, batch) - log_densities.unsqueeze(1)).logsumexp(2)
        return q, self.gap(soft_maximum, q)

    def logged_and_others(self, batch: Batch, others: Tensor) -> tuple[Tensor, Tensor]:
        actions = torch.cat([batch.actions.unsqueeze(1), others], dim=1)
        logged, values = self.critics.of_many(batch.observations, actions).split(
            [1, others.shape[1]], 2
        )
        return logged.squeeze(2), values

    def resampled(
        self, batch: Batch, proposed: Tensor, log_densities: Tensor, count: int
    ) -> tuple[Tensor, Tensor]:
        """The same values, with an unbiased gradient from `count` of the proposals.

        The soft maximum's gradient is a weighted mean of the proposals'. They are drawn in
        proportion to those weights, evenly spaced from one random offset.
        """
        with torch.no_grad():
            values = self.critics.of_many(batch.observations, proposed)
            calibrated = self.calibrated(values, batch)
            scores = calibrated - log_densities.unsqueeze(1)
            weights = scores.softmax(2)
            chances = weights.mean(1, keepdim=True)  # the critics share their draws
            offsets = self.noise.uniform("resample", 1, 1, values.shape[3])
            points = (torch.arange(count, device=values.device)[:, None] + offsets) / count
            below = chances.cumsum(2)[:, :, None, :-1] <= points.unsqueeze(3)
            chosen = below.sum(3)
            ratios = (weights * (calibrated == values) / chances.clamp(min=1e-30)).take_along_dim(
                chosen, 2
            )
        q, drawn = self.logged_and_others(
            batch, proposed.take_along_dim(chosen[:, 0, ..., None], 1)
        )
        return q, self.gap(scores.logsumexp(2) + (ratios * (drawn - drawn.detach())).mean(2), q)

    def calibrated(self, values: Tensor, batch: Batch) -> Tensor:
        """The proposals' values, which Cal-QL bounds from below."""
        return values

    def gap(self, soft_maximum: Tensor, q: Tensor) -> Tensor:
        return (soft_maximum - q).mean(2)

    def critic_loss(self, batch: Batch, tick: int) -> tuple[Tensor, Metrics]:
        if tick == WITHOUT_PENALTY:
            return super().critic_loss(batch, tick)
        if self.penalises_clean:
            _, gap = self.values_and_gap(self.unaugmented(batch))
            q = self.critics(batch.observations, batch.actions)
        else:
            q, gap = self.values_and_gap(batch)
        td = td_loss(q, self.targets(batch))
        return self.penalise(td, gap, {"td_loss": td, "q": q.detach().mean((1, 2))})


class DiscreteCQL(Conservative, DQN[CQLSettings]):
    def __init__(self, members: Members[CQLSettings], noise: Noise) -> None:
        super().__init__(members, noise)
        self.set_up_penalty()

    def loss(self, batch: Batch, tick: int) -> tuple[Tensor, Metrics]:
        values = self.policy.action_values(batch.observations)
        td, metrics = self.td_loss(values, batch)
        if tick == WITHOUT_PENALTY:
            return td, metrics
        if self.penalises_clean:
            values = self.policy.action_values(self.unaugmented(batch).observations)
        q = values.mean(-1)
        gap = q.logsumexp(-1, keepdim=True) - q.gather(-1, batch.actions.unsqueeze(-1))
        return self.penalise(td, gap.mean(1), metrics)


def for_actions(members: Members[CQLSettings], noise: Noise) -> Conservative:
    return (DiscreteCQL if members.actions.kind == "discrete" else CQL)(members, noise)
