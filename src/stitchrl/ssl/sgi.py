"""SGI's pre-training (Schwarzer et al. 2021): SPR and an inverse model, with no rewards.

As in the thesis, the original's goal-conditioned loss is left out.
"""

import torch
from torch import Tensor

from stitchrl.agents.base import Agent, Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings.base import PretrainingSettings
from stitchrl.nets.critics import Critics
from stitchrl.nets.layers import MLP
from stitchrl.nets.policy import Architecture, PolicyNetwork
from stitchrl.ssl.spr import SPR, Rollout
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise


class Pretraining(Agent[PretrainingSettings]):
    """Trains an encoder of the shape that the next phase's agent has. It has no policy."""

    def __init__(self, members: Members[PretrainingSettings], noise: Noise) -> None:
        super().__init__(members, noise, "uniform")
        settings, generators = self.settings, members.generators("pre-training")
        self.discrete = members.actions.kind == "discrete"
        network: Critics | PolicyNetwork
        if settings.critics and not self.discrete:
            inputs = members.observations.input_shape[0] + members.actions.size
            shape = settings.critics, inputs, settings.hidden
            network = Critics(generators, *shape, settings.precision, settings.critic_norm)
        else:
            whole = Architecture(members.observations, members.actions, "argmax", settings.hidden)
            network = PolicyNetwork(generators, whole, settings.precision)
        self.spr = SPR(members, network.trunk().to(members.device)).to(members.device)
        self.encoder = self.spr.encoder
        width = self.encoder.width
        self.inverse = MLP(generators, [2 * width, width, members.actions.size]).to(members.device)
        weights = [*self.encoder.parameters(), *self.spr.own_weights(), *self.inverse.parameters()]
        self.optimiser = self.adam(weights, settings.lr)

    def inverse_loss(self, rollout: Rollout, actions: Tensor) -> Tensor:
        """Name the action between each latent and the observation that followed it."""
        pairs = torch.cat([rollout.projections[:, :-1], rollout.targets], dim=-1)
        guesses = self.inverse(pairs.flatten(1, 2)).unflatten(1, pairs.shape[1:3])
        if self.discrete:
            errors = -guesses.log_softmax(-1).gather(-1, actions.unsqueeze(-1)).squeeze(-1)
        else:
            errors = (guesses - actions).square().mean(-1)
        return (errors * rollout.known).mean((1, 2))

    def update(self, batch: Batch, tick: int) -> Metrics:
        assert batch.window
        rollout = self.spr.roll_out(batch)
        prediction = rollout.loss()
        inverse = self.inverse_loss(rollout, batch.window.actions[:, :-1])
        self.optimiser.minimise(self.spr.weight * prediction + inverse)
        self.spr.refresh()
        return {"ssl_loss": prediction, "inverse_loss": inverse}
