"""A density of the logged actions: for each dimension, a mixture of squashed Gaussians."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stitchrl.agents.base import Agent, Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings.base import BehaviourSettings
from stitchrl.nets.gaussian import log_normal, log_slope, unsquashed
from stitchrl.nets.layers import MLP
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise

LR = 1e-3
DROPS = (0.8, 0.9)  # the shares of the steps after which the rate is divided by 10


class Mixture(NamedTuple):
    """Each part is (members, components, batch, actions), and describes u = atanh(action)."""

    log_weights: Tensor
    mean: Tensor
    log_std: Tensor

    def log_density(self, u: Tensor) -> Tensor:
        """Of several u for each observation: (members, n, batch, actions)."""
        log_weights, mean, log_std = (part.unsqueeze(1) for part in self)
        each = log_weights + log_normal((u.unsqueeze(2) - mean) / log_std.exp(), log_std)
        return each.logsumexp(2).sum(3)

    def log_prob_at(self, u: Tensor) -> Tensor:
        """Of the action tanh u."""
        return self.log_density(u.unsqueeze(1)).squeeze(1) - log_slope(u).sum(2)

    def log_prob(self, actions: Tensor) -> Tensor:
        return self.log_prob_at(unsquashed(actions))

    def draw(self, uniform: Tensor, normal: Tensor) -> Tensor:
        """A u, with gradients to its component's mean and σ."""
        passed = self.log_weights.exp().cumsum(1)[:, :-1] < uniform.unsqueeze(1)
        chosen = passed.sum(1, keepdim=True)
        mean, log_std = (part.gather(1, chosen).squeeze(1) for part in self[1:])
        return torch.addcmul(mean, log_std.exp(), normal)


class Behaviour(nn.Module):
    def __init__(self, members: Members, settings: BehaviourSettings) -> None:
        super().__init__()
        self.shape = (3, settings.components, members.actions.size)
        outputs = 3 * settings.components * members.actions.size
        sizes = [*members.observations.input_shape, *settings.hidden, outputs]
        self.net = MLP(members.generators("behaviour"), sizes, settings.precision)
        self.to(members.device)

    def forward(self, observations: Tensor) -> Mixture:
        # With the components outermost, sums over them run along whole rows.
        parts = self.net(observations).unflatten(2, self.shape).permute(2, 0, 3, 1, 4).contiguous()
        logits, mean, log_std = parts.unbind(0)
        return Mixture(logits.log_softmax(1), mean, log_std.clamp(-5, 2))

    def adopt(self, fitted: Mapping[str, Tensor]) -> None:
        self.load_state_dict({name: fitted[f"behaviour.{name}"] for name in self.state_dict()})


class BehaviourFit(Agent[BehaviourSettings]):
    """By likelihood. Fisher-BRC adds an entropy bonus, tuned towards an entropy of −d."""

    def __init__(self, members: Members[BehaviourSettings], noise: Noise) -> None:
        super().__init__(members, noise, "uniform")
        self.behaviour = Behaviour(members, self.settings)
        self.lr = torch.tensor(LR, device=members.device)
        self.optimiser = self.adam(self.behaviour.parameters(), self.lr)
        self.log_temperature = nn.Parameter(torch.zeros(len(members), device=members.device))
        self.temperature_optimiser = self.adam([self.log_temperature], self.lr)

    def begin(self, step: int, count: int) -> int:
        self.lr.fill_(LR / 10 ** sum(step >= share * self.settings.steps for share in DROPS))
        return 0

    def update(self, batch: Batch, tick: int) -> Metrics:
        mixture: Mixture = self.behaviour(batch.observations)
        loss = -mixture.log_prob(batch.actions).mean(1)
        if not self.settings.entropy_bonus:
            self.optimiser.minimise(loss)
            return {"bc_loss": loss}
        shape = batch.actions.shape[1:]
        u = mixture.draw(self.noise.uniform("component", *shape), self.noise.normal("draw", *shape))
        entropy = -mixture.log_prob_at(u).mean(1)
        temperature = self.log_temperature.exp()
        self.optimiser.minimise(loss - temperature.detach() * entropy)
        self.temperature_optimiser.minimise(temperature * (entropy.detach() + shape[1]))
        return {"bc_loss": loss, "entropy": entropy, "temperature": temperature}
