"""Batch-constrained Q-learning (Fujimoto et al. 2019): choose only among likely actions.

A variational autoencoder proposes continuous ones, and a cloned policy screens discrete ones.
"""

from typing import cast

import torch
from torch import Tensor

from stitchrl.agents.base import Agent, Metrics
from stitchrl.agents.bc import classification_loss
from stitchrl.agents.dqn import DQN
from stitchrl.agents.members import Members
from stitchrl.agents.settings.constrained import BCQSettings
from stitchrl.agents.value import ActorCritic
from stitchrl.nets.choosers import Candidates, Screened, joined
from stitchrl.nets.layers import MLP
from stitchrl.nets.optim import polyak, target_of
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise


class BCQ(ActorCritic[BCQSettings]):
    policy: Candidates

    def __init__(self, members: Members[BCQSettings], noise: Noise) -> None:
        settings = members.settings[0]
        hidden = settings.vae_hidden or settings.hidden
        details = {"decoder": hidden, "count": settings.candidates, "norm": settings.critic_norm}
        super().__init__(members, noise, "candidates", details)
        self.policy.max_perturbation.copy_(members.each("max_perturbation")[:, None, None])
        self.policy.judge_by(self.critics)
        self.target_perturbation = target_of(self.policy.net)
        self.actor_optimiser = self.adam(self.policy.net.parameters(), settings.actor_lr)

        self.latents = 2 * members.actions.size
        inputs = members.observations.input_shape[0] + members.actions.size
        self.vae_encoder = MLP(
            members.generators("encoder"), [inputs, *hidden, 2 * self.latents], settings.precision
        ).to(members.device)
        weights = [*self.vae_encoder.parameters(), *self.policy.decoder.parameters()]
        self.vae_optimiser = self.adam(weights, settings.vae_lr)
        self.kl_weight = members.each("kl_weight")
        self.minimum_weight = members.each("minimum_weight")[:, None]
        self.exploration_noise = members.each("exploration_noise")[:, None, None]

    def latent_noise(self, purpose: str, observations: Tensor) -> Tensor:
        return self.noise.normal(purpose, observations.shape[1], self.latents)

    def update_vae(self, batch: Batch) -> Metrics:
        observations = self.actor_observations(batch)
        mean, log_std = self.vae_encoder(joined(observations, batch.actions)).chunk(2, dim=2)
        log_std = log_std.clamp(-4, 15)
        latents = torch.addcmul(mean, log_std.exp(), self.latent_noise("vae", observations))
        error = (self.policy.decode(observations, latents) - batch.actions).square()
        kl = (mean.square() + (2 * log_std).exp() - 1) / 2 - log_std
        loss = error.mean((1, 2)) + self.kl_weight * kl.mean((1, 2))
        self.vae_optimiser.minimise(loss)
        return {"vae_loss": loss}

    def next_values(self, next_observations: Tensor, batch: Batch) -> Tensor:
        count = self.settings.target_candidates
        repeated = next_observations.repeat(1, count, 1)
        latents = self.latent_noise("target", repeated)
        q = self.target_critics(
            repeated, self.policy.candidates(repeated, latents, self.target_perturbation)
        )
        blend = torch.lerp(q.amax(1), q.amin(1), self.minimum_weight)
        return blend.unflatten(1, (count, -1)).amax(1)

    def update_actor(self, batch: Batch) -> Metrics:
        observations = self.actor_observations(batch)
        latents = self.latent_noise("actor", observations)
        actions = self.policy.candidates(observations, latents, self.policy.net)
        loss = -self.critics.first(observations, actions).mean(1)
        self.actor_optimiser.minimise(loss)
        return {"actor_loss": loss}

    def update(self, batch: Batch, tick: int) -> Metrics:
        metrics = self.update_vae(batch) | super().update(batch, tick)
        polyak(self.target_perturbation, self.policy.net, self.settings.tau)
        self.policy.judge_by(self.critics)
        return metrics

    def explore(self, observations: Tensor, step: int) -> Tensor:
        noise = self.exploration_noise * self.action_noise("explore", observations)
        return (self.policy.best(observations) + noise).clamp(-1, 1)


class DiscreteBCQ(DQN[BCQSettings]):
    """Double DQN, whose choice of the next action is screened like the policy's own."""

    def __init__(self, members: Members[BCQSettings], noise: Noise) -> None:
        super().__init__(members, noise, "screened")
        self.network.threshold.copy_(members.each("threshold")[:, None, None])
        self.logit_penalty = members.each("logit_penalty")

    @property
    def network(self) -> Screened:
        return cast(Screened, self.policy)

    def loss(self, batch: Batch, tick: int) -> tuple[Tensor, Metrics]:
        values, logits = self.network.values_and_logits(batch.observations)
        td, metrics = self.td_loss(values, batch)
        cloning = classification_loss(logits, batch.actions, self.logit_penalty)
        return td + cloning, metrics | {"bc_loss": cloning}


def for_actions(members: Members[BCQSettings], noise: Noise) -> Agent:
    return (DiscreteBCQ if members.actions.kind == "discrete" else BCQ)(members, noise)
