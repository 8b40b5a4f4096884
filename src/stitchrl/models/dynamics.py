"""An ensemble of Gaussians over a step's change of state and reward (Janner et al. 2019).

Each network also predicts whether the step is terminal, for tasks whose rule is not known.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stitchrl.agents.base import Agent, Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings.base import DynamicsSettings
from stitchrl.data.dataset import Dataset
from stitchrl.nets.layers import Linear
from stitchrl.nets.optim import target_of
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise

LR = 1e-3
HELD_OUT = 1000  # rows, or a fifth of a smaller dataset
CHECKS = 50  # of the held-out error, over the phase
SHARPNESS = 10  # on the terminal's logit: a hard edge would otherwise take long to learn
CHECKING = 1  # a tick


class Ensemble(nn.Module):
    """(members × networks, batch, ·) throughout. Inputs and outputs are standardised."""

    input_mean: Tensor
    input_std: Tensor
    output_mean: Tensor
    output_std: Tensor

    def __init__(self, members: Members, hidden: Sequence[int], networks: int) -> None:
        super().__init__()
        self.networks = networks
        generators = [each for each in members.generators("dynamics") for _ in range(networks)]
        [size] = members.observations.input_shape
        inputs, outputs = size + members.actions.size, size + 1
        sizes = [inputs, *hidden, 2 * outputs + 1]
        self.layers = nn.ModuleList(Linear(generators, *pair) for pair in pairwise(sizes))
        self.highest = nn.Parameter(torch.full((len(generators), 1, outputs), 0.5))
        self.lowest = nn.Parameter(torch.full((len(generators), 1, outputs), -10.0))
        for name, width in (("input", inputs), ("output", outputs)):
            self.register_buffer(f"{name}_mean", torch.zeros(len(generators), 1, width))
            self.register_buffer(f"{name}_std", torch.ones(len(generators), 1, width))
        self.to(members.device)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mean, the log-variance, and the logit of a terminal."""
        *hidden, head = self.layers
        for layer in hidden:
            x = F.silu(layer(x))
        outputs = self.highest.shape[2]
        mean, log_variance, logit = head(x).split([outputs, outputs, 1], dim=2)
        log_variance = self.highest - F.softplus(self.highest - log_variance)
        return (
            mean,
            self.lowest + F.softplus(log_variance - self.lowest),
            SHARPNESS * logit.squeeze(2),
        )

    def regulariser(self) -> Tensor:
        decays = [*(2.5e-5 * min(depth, 3) for depth in range(1, len(self.layers))), 1e-4]
        norms = (layer.get_parameter("weight").square().sum((1, 2)) for layer in self.layers)
        bounds = 0.01 * (self.highest - self.lowest).sum((1, 2))
        return sum((decay / 2 * norm for decay, norm in zip(decays, norms, strict=True)), bounds)

    def adopt_best(self, fitted: Mapping[str, Tensor]) -> None:
        """Keep each member's networks with the lowest held-out error."""
        members = len(self.highest) // self.networks
        errors = fitted["best_errors"].view(members, -1)
        ranked = errors.argsort(stable=True) + errors.shape[1] * torch.arange(members)[:, None]
        kept = ranked[:, : self.networks].flatten()
        self.load_state_dict({name: fitted[f"best.{name}"][kept] for name in self.state_dict()})


class DynamicsFit(Agent[DynamicsSettings]):
    """Each network draws from its own bootstrap resample, so this agent does its own sampling."""

    best_errors: Tensor
    ticks = 2

    def __init__(self, members: Members[DynamicsSettings], noise: Noise) -> None:
        super().__init__(members, noise, "uniform")
        self.rows = 1
        self.model = Ensemble(members, self.settings.hidden, self.settings.networks)
        self.best = target_of(self.model)
        self.optimiser = self.adam(self.model.parameters(), LR)
        count = len(self.model.highest)
        self.register_buffer("best_errors", torch.full((count,), torch.inf, device=members.device))

    def read(self, dataset: Dataset) -> None:
        rows, device = dataset.transition_rows(), self.members.device
        now = dataset.observations[rows].reshape(len(rows), -1)
        change = dataset.next_observations(rows).reshape(now.shape) - now
        known = np.ones((len(rows), now.shape[1] + 1), np.float32)
        known[dataset.next_rows[rows] == rows, :-1] = 0  # terminals with no logged successor
        tables = {
            "input": np.hstack([now, dataset.action_space.to_unit(dataset.actions[rows])]),
            "output": np.hstack([change, dataset.rewards[rows, None]]),
        }
        for name, table in tables.items():
            mean, std = table.mean(0, dtype=np.float64), table.std(0, dtype=np.float64)
            std = np.where(std > 1e-7 * np.abs(mean), std, 1.0)
            for model in (self.model, self.best):
                model.get_buffer(f"{name}_mean").copy_(torch.from_numpy(mean))
                model.get_buffer(f"{name}_std").copy_(torch.from_numpy(std))
            tables[name] = (table - mean) / std
        columns = [*tables.values(), known, dataset.terminals[rows]]
        self.columns = [torch.tensor(each, dtype=torch.float32, device=device) for each in columns]

        held_out, resamples = [], []
        count = min(HELD_OUT, len(rows) // 5)
        for generator in self.members.generators("resamples"):
            order = torch.randperm(len(rows), generator=generator)
            shape = (self.settings.networks, len(rows) - count)
            resamples.append(order[count:][torch.randint(shape[1], shape, generator=generator)])
            held_out.append(order[: max(1, count)].expand(shape[0], -1))
        self.held_out, self.resamples = (torch.cat(own).to(device) for own in (held_out, resamples))

    def begin(self, step: int, count: int) -> int:
        left = self.settings.steps - 1 - step
        return CHECKING if left % -(-self.settings.steps // CHECKS) == 0 else 0

    def by_member(self, values: Tensor) -> Tensor:
        return values.view(len(self.members), -1)

    @torch.no_grad()
    def keep_improved(self) -> Metrics:
        inputs, outputs, known, terminals = (column[self.held_out] for column in self.columns)
        mean, _, logits = self.model(inputs)
        errors = (known * (mean - outputs).square()).mean((1, 2))
        errors += (logits.sigmoid() - terminals).square().mean(1)
        improved = errors < 0.99 * self.best_errors
        self.best_errors.copy_(errors.where(improved, self.best_errors))
        for best, weight in zip(self.best.parameters(), self.model.parameters(), strict=True):
            best.copy_(weight.where(improved[:, None, None], best))
        return {"held_out_error": self.by_member(errors).mean(1)}

    def update(self, batch: Batch, tick: int) -> Metrics:
        draws = self.noise.integers("resample", self.settings.networks, self.settings.batch_size)
        rows = self.resamples.gather(1, draws.flatten(0, 1) % self.resamples.shape[1])
        inputs, outputs, known, terminals = (column[rows] for column in self.columns)
        mean, log_variance, logits = self.model(inputs)
        surprise = (mean - outputs).square() * (-log_variance).exp() + log_variance
        ending = F.binary_cross_entropy_with_logits(logits, terminals, reduction="none")
        loss = (known * surprise).mean((1, 2)) + ending.mean(1) + self.model.regulariser()
        self.optimiser.minimise(loss)
        metrics = {"model_loss": self.by_member(loss).mean(1)}
        return metrics | self.keep_improved() if tick == CHECKING else metrics
