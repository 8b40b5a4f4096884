"""The network that acts, with its scaling. Training, evaluation and deployment share it."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stitchrl.nets.encoder import Encoder
from stitchrl.nets.layers import MLP, Generators, NatureCNN
from stitchrl.spaces import ActionSpace, ObservationSpace

Head = Literal["tanh", "gaussian", "argmax", "uniform"]


@dataclass(frozen=True)
class Architecture:
    observations: ObservationSpace
    actions: ActionSpace
    head: Head
    hidden: tuple[int, ...]


class PolicyNetwork(nn.Module):
    """Scaled observations (members, batch, ...) to actions in [-1, 1], or to action ids."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        generators: Generators,
        architecture: Architecture,
        precision: str = "fp32",
        quantiles: int = 1,
        mean_image: bool = False,
    ) -> None:
        super().__init__()
        self.architecture = architecture
        self.head = architecture.head
        self.quantiles = quantiles
        shape = architecture.observations.input_shape
        pixels = architecture.observations.pixels
        scaling_shape = (len(generators), 1, *((1, 1, 1) if pixels and not mean_image else shape))
        self.register_buffer("mean", torch.zeros(scaling_shape))
        self.register_buffer("std", torch.full(scaling_shape, 255.0 if pixels else 1.0))
        if self.head != "uniform":
            self.encoder = NatureCNN(generators, shape) if pixels else None
            inputs = self.encoder.features if self.encoder else shape[0]
            outputs = architecture.actions.size * (2 if self.head == "gaussian" else quantiles)
            self.net = MLP(generators, [inputs, *architecture.hidden, outputs], precision)

    def scale(self, raw_observations: Tensor) -> Tensor:
        return (raw_observations - self.mean).div_(self.std)

    def forward(self, observations: Tensor) -> Tensor:
        if self.encoder:
            observations = self.encoder(observations.to(self.net.hidden_dtype))
        return self.net(observations)

    def trunk(self) -> Encoder:
        return Encoder(self.net.hidden_layers(), self.net.hidden_dtype, self.encoder)

    def action_values(self, observations: Tensor) -> Tensor:
        """(members, batch, actions, quantiles)."""
        return self(observations).unflatten(-1, (-1, self.quantiles))

    def acting_state(self) -> dict[str, Tensor]:
        """The weights of a network that acts alike. It needs only each action's mean quantile."""
        state = self.state_dict()
        if self.quantiles > 1:
            head = f"net.layers.{len(self.architecture.hidden)}"
            for name, axis in ((f"{head}.weight", 1), (f"{head}.bias", 2)):
                state[name] = state[name].unflatten(axis, (-1, self.quantiles)).mean(axis + 1)
        return state

    def best(self, observations: Tensor) -> Tensor:
        """The deterministic action."""
        if self.head == "argmax":
            return self.action_values(observations).mean(-1).argmax(-1)
        outputs = self(observations)
        if self.head == "gaussian":
            outputs = outputs.chunk(2, dim=-1)[0]
        return outputs.tanh()

    def sample(self, observations: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """A squashed Gaussian's actions and their log-densities, from standard normal noise.

        Noise of shape (members, n, batch, actions) gives n actions for each observation.
        """
        outputs = self(observations)
        if noise.ndim > outputs.ndim:
            outputs = outputs.unsqueeze(1)
        mean, log_std = outputs.chunk(2, dim=-1)
        log_std = log_std.clamp(-20, 2)
        u = torch.addcmul(mean, log_std.exp(), noise)
        log_normal = -0.5 * (noise.square() + math.log(2 * math.pi)) - log_std
        # log(1 − tanh²u), in a form that does not saturate
        log_slope = 2 * (math.log(2) - u - F.softplus(-2 * u))
        return u.tanh(), (log_normal - log_slope).sum(-1)
