"""Fitted Q evaluation (Le et al. 2019) on the stacked engine: one member for each policy."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from stitchrl.agents.base import Agent, Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings.base import Settings
from stitchrl.data.dataset import Dataset
from stitchrl.evaluate.settings import Estimation
from stitchrl.nets.layers import MLP, NatureCNN
from stitchrl.nets.optim import polyak, target_of
from stitchrl.training.batch import Batch
from stitchrl.training.capture import prepare_updates
from stitchrl.training.learner import HISTORY, Learner
from stitchrl.training.noise import Noise
from stitchrl.training.replay import OfflineReplay

FITS = 2  # independent ones, whose disagreement shows how little the data pins a value down


@dataclass(frozen=True, kw_only=True)
class FQESettings(Settings):
    implementation = "stitchrl.evaluate.fqe:FQE"
    has_policy = False

    discount: float = 0.99
    lr: float = 3e-3
    tau: float = 0.1


class QNetwork(nn.Module):
    def __init__(self, members: Members[FQESettings]) -> None:
        super().__init__()
        generators, space = members.generators("estimate"), members.observations
        self.encoder = NatureCNN(generators, space.input_shape) if space.pixels else None
        inputs = self.encoder.features if self.encoder else space.input_shape[0]
        size, self.discrete = members.actions.size, members.actions.kind == "discrete"
        inputs, outputs = (inputs, size) if self.discrete else (inputs + size, 1)
        self.net = MLP(generators, [inputs, *members.settings[0].hidden, outputs])

    def forward(self, observations: Tensor, actions: Tensor) -> Tensor:
        features = self.encoder(observations) if self.encoder else observations
        if self.discrete:
            return self.net(features).gather(2, actions.unsqueeze(2)).squeeze(2)
        return self.net(torch.cat([features, actions], dim=2)).squeeze(2)


class FQE(Agent[FQESettings]):
    """Q(s, a) regresses on r + γ·Q̄(s', π(s')). The batch brings each member's π(s')."""

    needs_next_actions = True

    def __init__(self, members: Members[FQESettings], noise: Noise) -> None:
        super().__init__(members, noise, "uniform")
        self.network = QNetwork(members).to(members.device)
        self.target_network = target_of(self.network)
        self.lr = torch.tensor(self.settings.lr, device=members.device)
        self.optimiser = self.adam(self.network.parameters(), self.lr)

    def read(self, dataset: Dataset) -> None:
        """The network's output is in units of the logs' own values, whatever the rewards' are."""
        rewards, ends = dataset.rewards.astype(float), dataset.terminals.mean()
        discount = self.settings.discount
        horizon = 1 / (1 - discount * (1 - ends))
        self.centre = rewards.mean() * horizon
        errors = rewards + (discount * ~dataset.terminals - 1) * self.centre
        self.unit = (errors.std() or 1) * math.sqrt(horizon)
        extremes = np.array([rewards.min(), rewards.max()])
        possible = [*extremes / (1 - discount), *(extremes if ends else ())]
        self.bounds = min(possible), max(possible)

    def values(self, network: QNetwork, observations: Tensor, actions: Tensor) -> Tensor:
        return self.centre + self.unit * network(observations, actions)

    @torch.no_grad()
    def targets(self, batch: Batch) -> Tensor:
        assert batch.next_actions is not None
        later = self.values(self.target_network, batch.next_observations, batch.next_actions)
        return batch.rewards + self.settings.discount * batch.continues * later.clamp(*self.bounds)

    def begin(self, step: int, count: int) -> int:
        self.lr.fill_(self.settings.lr * min(1, 2 * (1 - step / self.settings.steps)))
        return 0

    def loss(self, batch: Batch) -> Tensor:
        q = self.values(self.network, batch.observations, batch.actions)
        return ((q - self.targets(batch)) / self.unit).square().mean(1)

    def update(self, batch: Batch, tick: int) -> Metrics:
        loss = self.loss(batch)
        self.optimiser.minimise(loss)
        polyak(self.target_network, self.network, self.settings.tau)
        return {"td_loss": loss}


class PolicyReplay(OfflineReplay):
    """A dataset whose next actions are each member's own."""

    def __init__(self, dataset: Dataset, next_actions: np.ndarray, device: torch.device) -> None:
        super().__init__(dataset, device)
        self.next_actions = torch.from_numpy(next_actions).to(device)
        self.members = torch.arange(len(next_actions), device=device).repeat(FITS)[:, None]

    def _next_actions(self, rows: Tensor) -> Tensor:
        return self.next_actions[self.members, rows]


def learner_for(
    dataset: Dataset, next_actions: np.ndarray, estimation: Estimation, device: torch.device
) -> Learner:
    """`next_actions` is (policies, rows, ...), in [-1, 1]. The members are these, FITS times.

    Within a fit, all start from the same weights and see the same batches, so that their errors
    are alike and partly cancel in a comparison.
    """
    settings = FQESettings(
        discount=estimation.discount,
        steps=estimation.steps,
        hidden=estimation.hidden,
        batch_size=estimation.batch_size or (32 if dataset.observation_space.pixels else 256),
    )
    seeds = [fit for fit in range(FITS) for _ in next_actions]
    spaces = dataset.observation_space, dataset.action_space
    members = Members([settings] * len(seeds), seeds, *spaces, device)
    learner = Learner(members, PolicyReplay(dataset, next_actions, device), dataset)
    prepare_updates(learner)
    return learner


def fit(learner: Learner, on_progress: Callable[[int], None]) -> FQE:
    while learner.step < learner.settings.steps:
        learner.advance()
        if learner.step % HISTORY == 0:
            learner.read_metrics()
            on_progress(learner.step)
    assert isinstance(learner.agent, FQE)
    return learner.agent
