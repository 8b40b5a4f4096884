"""Transitions on the device, and batches from them."""

import warnings
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from stitchrl.data.dataset import Dataset
from stitchrl.spaces import ActionSpace, ObservationSpace


class Batch(NamedTuple):
    """Each field is (members, batch, ...)."""

    observations: Tensor
    actions: Tensor  # in [-1, 1], or ids
    rewards: Tensor
    next_observations: Tensor
    continues: Tensor  # 0 on a terminal; a time limit does not stop bootstrapping

    def map_observations(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        return self._replace(
            observations=function(self.observations),
            next_observations=function(self.next_observations),
        )


class Replay(Protocol):
    def sample(self, draws: Tensor) -> Batch:
        """A transition, with raw observations, for each large random integer in `draws`."""

    def largest_reward(self) -> float:
        """The largest absolute reward."""


def _take(table: Tensor, rows: Tensor) -> Tensor:
    return table.index_select(0, rows.view(-1)).view(*rows.shape, *table.shape[1:])


class OfflineReplay:
    """A dataset that all members share. Each observation is stored once."""

    def __init__(self, dataset: Dataset, device: torch.device) -> None:
        def place(array: np.ndarray) -> Tensor:
            with warnings.catch_warnings():
                # Frames stay mapped from disk, read-only. Nothing here writes to them.
                warnings.filterwarnings("ignore", "The given NumPy array is not writable")
                return torch.from_numpy(array).to(device)

        space = dataset.observation_space
        observations = dataset.all_observations()
        if not space.pixels:
            observations = observations.reshape(len(observations), -1)
        self.observations = place(observations)
        self.actions = place(dataset.action_space.to_unit(dataset.actions))
        self.rewards = place(dataset.rewards)
        self.continues = place(~dataset.terminals).float()
        self.rows = place(dataset.transition_rows())
        self.next_rows = place(dataset.next_rows)
        self.stack = space.stack
        if self.stack > 1:
            self.ages = place(dataset.ages())
            self.lags = torch.arange(self.stack - 1, -1, -1, device=device)

    def sample(self, draws: Tensor) -> Batch:
        rows = _take(self.rows, draws % len(self.rows))
        successors = _take(self.observations, _take(self.next_rows, rows))
        if self.stack > 1:
            observations = self._stacks(rows)
            older = observations[:, :, successors.shape[2] :]
            successors = torch.cat([older, successors], dim=2)
        else:
            observations = _take(self.observations, rows)
        return Batch(
            observations,
            _take(self.actions, rows),
            _take(self.rewards, rows),
            successors,
            _take(self.continues, rows),
        )

    def _stacks(self, rows: Tensor) -> Tensor:
        """The latest frames, oldest first, with zeros before the episode's start."""
        frames = _take(self.observations, (rows.unsqueeze(-1) - self.lags).clamp(min=0))
        within_episode = self.lags <= _take(self.ages, rows).unsqueeze(-1)
        return (frames * within_episode[..., None, None, None]).flatten(2, 3)

    def largest_reward(self) -> float:
        return float(self.rewards.abs().max())


class OnlineReplay:
    """A ring of each member's own latest transitions."""

    def __init__(
        self,
        members: int,
        capacity: int,
        observations: ObservationSpace,
        actions: ActionSpace,
        device: torch.device,
    ) -> None:
        shapes = (observations.input_shape, (actions.size,), (), observations.input_shape, ())
        self.fields = Batch(*(torch.zeros(members, capacity, *s, device=device) for s in shapes))
        self.capacity = capacity
        self.added = 0
        self.size = torch.ones((), dtype=torch.int64, device=device)
        self.offsets = capacity * torch.arange(members, device=device)[:, None]

    def add(self, transitions: Batch) -> None:
        count = transitions.rewards.shape[1]
        slots = self._slots(self.added, self.added + count)
        for field, values in zip(self.fields, transitions, strict=True):
            field.index_copy_(1, slots, values.to(field.device))
        self.added += count
        self.size.fill_(min(self.added, self.capacity))

    def since(self, start: int) -> Batch:
        """The transitions from the `start`-th on, which must still be in the ring."""
        slots = self._slots(start, self.added)
        return Batch(*(field.index_select(1, slots) for field in self.fields))

    def _slots(self, start: int, stop: int) -> Tensor:
        return torch.arange(start, stop, device=self.size.device) % self.capacity

    def sample(self, draws: Tensor) -> Batch:
        rows = self.offsets + draws % self.size
        return Batch(*(_take(field.flatten(0, 1), rows) for field in self.fields))

    def largest_reward(self) -> float:
        return float(self.fields.rewards.nan_to_num().abs().max())
