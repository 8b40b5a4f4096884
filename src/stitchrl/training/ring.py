"""The online buffer: a ring of each member's own latest transitions."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from stitchrl.spaces import ActionSpace, ObservationSpace
from stitchrl.training.replay import Replay, Returns

TABLES = ("observations", "actions", "rewards", "continues", "next_rows", "ages")
# An episode's last observation needs a row of its own. There is one for every transition up to
# this many bytes, and beyond that one for every SHORT_EPISODE transitions.
LAST_OBSERVATIONS_BYTES = 2**28
SHORT_EPISODE = 16


class OnlineReplay(Replay):
    """Transition n of a member is in row n % `length` of that member's part of each table."""

    def __init__(
        self,
        members: int,
        capacity: int,
        observations: ObservationSpace,
        actions: ActionSpace,
        device: torch.device,
    ) -> None:
        self.capacity, self.stack, self.device = capacity, observations.stack, device
        # The oldest transition needs its earlier frames, and the newest its successor.
        self.length = capacity + self.stack
        shape = observations.shape if observations.pixels else observations.input_shape
        spare = max(capacity // SHORT_EPISODE, LAST_OBSERVATIONS_BYTES // math.prod(shape))
        self.spare = min(self.length, spare) if observations.pixels else self.length
        rows = members * self.length

        def table(*size: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(size, dtype=dtype, device=device)

        dtype = torch.uint8 if observations.pixels else torch.float32
        self.observations = table(rows + members * self.spare, *shape, dtype=dtype)
        discrete = actions.kind == "discrete"
        self.actions = table(rows, dtype=torch.int64) if discrete else table(rows, actions.size)
        self.rewards, self.continues = table(rows), table(rows)
        self.next_rows, self.ages = (table(rows, dtype=torch.int64) for _ in range(2))
        self.first_rows = self.length * torch.arange(members, device=device)
        self.size, self.oldest = table(dtype=torch.int64) + 1, table(dtype=torch.int64)
        self.added = 0

    def pick(self, draws: Tensor) -> Tensor:
        numbers = self.oldest + (draws - self.oldest) % self.size
        return self.first_rows[:, None] + numbers % self.length

    def move(self, rows: Tensor, steps: Tensor | int) -> Tensor:
        places = rows % self.length
        return rows - places + (places + steps) % self.length

    def keep_returns(self, returns_to_go: Returns) -> None:
        self.returns_to_go = returns_to_go
        self.returns = torch.full_like(self.rewards, -torch.inf)

    def returns_at(self, rows: Tensor) -> Tensor | None:
        return None if self.returns is None else self.returns[rows]

    def fill_returns(self, member: int, start: int, stop: int) -> None:
        """Of transitions whose episodes have ended. Until then a return is −∞."""
        start = max(start, self.added - self.capacity)
        if self.returns is not None and start < stop:
            rows = (
                self.first_rows[member]
                + torch.arange(start, stop, device=self.device) % self.length
            )
            ages = self.ages[rows]
            goes_on = (ages.roll(-1) == ages + 1).float()
            self.returns[rows] = self.returns_to_go(self.rewards[rows], goes_on)[member]

    def _row(self, number: int) -> Tensor:
        return self.first_rows + number % self.length

    def _write(self, number: int, **columns: Tensor | np.ndarray | int) -> None:
        for name, values in columns.items():
            table = getattr(self, name)[: len(self.rewards)]
            own = table[number % self.length :: self.length]
            own.copy_(torch.as_tensor(values).view(-1, *own.shape[1:]))

    def _count(self, added: int) -> None:
        self.added = added
        self.size.fill_(max(1, min(added, self.capacity)))
        self.oldest.fill_(max(0, added - self.capacity))

    def start(self, observations: np.ndarray) -> None:
        """Store what the members see now, unstacked. No action has been taken on it yet."""
        # As in a dataset, a row whose successor is not known points at itself.
        self._write(self.added, observations=observations, next_rows=self._row(self.added), ages=0)

    def add(
        self, actions: np.ndarray, rewards: np.ndarray, continues: np.ndarray, ages: np.ndarray
    ) -> None:
        """Complete the transitions that `start` began. Their successors come with the next call."""
        columns = {"actions": actions, "rewards": rewards, "continues": continues, "ages": ages}
        self._write(self.added, next_rows=self._row(self.added + 1), **columns)
        if self.returns is not None:
            self._write(self.added, returns=np.array(-np.inf))
        self._count(self.added + 1)

    def end_episode(self, member: int, episode: int, last_observation: np.ndarray) -> bool:
        """Give a member's newest transition its successor. False if there is no room for it."""
        row = len(self.rewards) + member * self.spare + episode % self.spare
        own = self.next_rows[member * self.length :][: self.length]
        if self.spare < self.length and episode >= self.spare and (own == row).any():
            return False
        self.observations[row] = torch.from_numpy(last_observation).view_as(self.observations[row])
        own[(self.added - 1) % self.length] = row
        return True

    def first_needed(self) -> int:
        return max(0, self.added + 1 - self.length)

    def _rows(self, start: int, stop: int) -> Tensor:
        numbers = torch.arange(start, stop + 1, device=self.device)
        return (self.first_rows[:, None] + numbers % self.length).flatten()

    def since(self, start: int) -> dict[str, Tensor]:
        """All that was written from the `start`-th transition on, which must still be here."""
        rows = self._rows(start, self.added)
        segment = {name: getattr(self, name)[rows] for name in TABLES}
        apart = segment["next_rows"][segment["next_rows"] >= len(self.rewards)]
        return segment | {"last_rows": apart, "last_observations": self.observations[apart]}

    def restore(self, start: int, stop: int, segment: Mapping[str, Tensor]) -> None:
        rows, own = self._rows(start, stop), {k: v.to(self.device) for k, v in segment.items()}
        for name in TABLES:
            getattr(self, name)[rows] = own[name]
        self.observations[own["last_rows"]] = own["last_observations"]
        self._count(stop)
