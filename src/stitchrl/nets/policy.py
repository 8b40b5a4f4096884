"""The network that acts, with its scaling. Training, evaluation and deployment share it."""

import pkgutil
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor, nn

from stitchrl.errors import needs_extra
from stitchrl.nets.encoder import Encoder
from stitchrl.nets.gaussian import log_normal, log_slope
from stitchrl.nets.layers import MLP, Generators, NatureCNN
from stitchrl.spaces import ActionSpace, ObservationSpace

Head = Literal[
    "tanh", "clipped", "gaussian", "argmax", "uniform", "candidates", "screened", "d3rlpy"
]
SUBCLASSES = {
    "candidates": "stitchrl.nets.choosers:Candidates",
    "screened": "stitchrl.nets.choosers:Screened",
    "d3rlpy": "stitchrl.nets.d3rlpy:Wrapped",
}
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Architecture:
    observations: ObservationSpace
    actions: ActionSpace
    head: Head
    hidden: tuple[int, ...]
    details: dict[str, Any] = field(default_factory=dict)  # what a subclass needs besides


class PolicyNetwork(nn.Module):
    """Scaled observations (members, batch, ...) to actions in [-1, 1], or to action ids."""

    mean: Tensor
    std: Tensor
    other_outputs = 0  # for each action, after its quantiles

    def __init__(
        self,
        generators: Generators,
        architecture: Architecture,
        precision: str = "fp32",
        quantiles: int = 1,
        mean_image: bool = False,
        device: torch.device = CPU,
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
            self.build(generators, precision, device)
        self.to(device)

    @staticmethod
    def of(generators: Generators, architecture: Architecture, **options: Any) -> "PolicyNetwork":
        """A network of the class that the architecture's head calls for."""
        name = SUBCLASSES.get(architecture.head)
        with needs_extra("d3rlpy"):
            kind = pkgutil.resolve_name(name) if name else PolicyNetwork
        return kind(generators, architecture, **options)

    def build(self, generators: Generators, precision: str, device: torch.device) -> None:
        own = self.architecture
        shape = own.observations.input_shape
        self.encoder = NatureCNN(generators, shape) if own.observations.pixels else None
        inputs = self.encoder.features if self.encoder else shape[0]
        each_action = 2 if self.head == "gaussian" else self.quantiles + self.other_outputs
        self.net = MLP(generators, [inputs, *own.hidden, own.actions.size * each_action], precision)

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
                sizes = [self.quantiles, self.other_outputs]
                by_action = state[name].unflatten(axis, (-1, sum(sizes)))
                quantiles, others = by_action.split(sizes, axis + 1)
                parts = [quantiles.mean(axis + 1, keepdim=True), others]
                state[name] = torch.cat(parts, axis + 1).flatten(axis, axis + 1)
        return state

    def why_not_exportable(self) -> str | None:
        return "it acts at random, with no network" if self.head == "uniform" else None

    def best(self, observations: Tensor) -> Tensor:
        """The deterministic action."""
        if self.head == "argmax":
            return self.action_values(observations).mean(-1).argmax(-1)
        outputs = self(observations)
        if self.head == "clipped":
            return outputs.clamp(-1, 1)
        if self.head == "gaussian":
            outputs = outputs.chunk(2, dim=-1)[0]
        return outputs.tanh()

    def gaussian(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and log σ, before the tanh."""
        mean, log_std = self(observations).chunk(2, dim=-1)
        return mean, log_std.clamp(-20, 2)

    def sample(self, observations: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """A squashed Gaussian's actions and their log-densities, from standard normal noise.

        Noise of shape (members, n, batch, actions) gives n actions for each observation.
        """
        mean, log_std = self.gaussian(observations)
        if noise.ndim > mean.ndim:
            mean, log_std = mean.unsqueeze(1), log_std.unsqueeze(1)
        u = torch.addcmul(mean, log_std.exp(), noise)
        log_probs = (log_normal(noise, log_std) - log_slope(u)).sum(-1)
        return u.tanh(), log_probs
