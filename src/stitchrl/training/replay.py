"""Transitions on the device, and batches from them. Each observation is stored once."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from stitchrl.data.dataset import UNKNOWN, Dataset
from stitchrl.training.batch import Batch, Window

# From rewards in order, and whether each row's episode goes on, to (members, rows) returns.
Returns = Callable[[Tensor, Tensor], Tensor]


def _take(table: Tensor, rows: Tensor) -> Tensor:
    return table.index_select(0, rows.reshape(-1)).view(*rows.shape, *table.shape[1:])


class Replay:
    """Tables with a row for each step, laid out as a `Dataset`'s are."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    continues: Tensor
    next_rows: Tensor
    ages: Tensor  # how many rows of the same episode lead up to each
    stack: int
    returns: Tensor | None = None

    def pick(self, draws: Tensor) -> Tensor:
        """The row of a transition for each large random integer."""
        raise NotImplementedError

    def move(self, rows: Tensor, steps: Tensor | int) -> Tensor:
        """The rows that were logged so many steps later, or earlier."""
        raise NotImplementedError

    def keep_returns(self, returns_to_go: Returns) -> None:
        """From now on, give batches their `returns`."""
        raise NotImplementedError

    def returns_at(self, rows: Tensor) -> Tensor | None:
        return None if self.returns is None else self.returns.gather(1, rows)

    def goes_on(self, rows: Tensor) -> Tensor:
        """Whether the row after each is the next step of its episode."""
        return _take(self.ages, self.move(rows, 1)) == _take(self.ages, rows) + 1

    def successors(self, rows: Tensor) -> Tensor:
        return _take(self.observations, _take(self.next_rows, rows))

    def sample(
        self, draws: Tensor, horizon: int | None = None, next_actions: bool = False
    ) -> Batch:
        """Transitions with raw observations and, given a horizon, the steps that follow them."""
        rows = self.pick(draws)
        observations = self._stacks(rows)
        return Batch(
            observations,
            _take(self.actions, rows),
            _take(self.rewards, rows),
            self._pushed(observations, self.successors(rows)),
            _take(self.continues, rows),
            self._window(rows, horizon) if horizon else None,
            self._next_actions(rows) if next_actions else None,
            self.returns_at(rows),
        )

    def _next_actions(self, rows: Tensor) -> Tensor:
        later = _take(self.actions, self.move(rows, 1))
        return later.where(self.goes_on(rows).unsqueeze(-1), torch.nan)

    def _stacks(self, rows: Tensor) -> Tensor:
        """The latest frames, oldest first, with zeros before the episode's start."""
        if self.stack == 1:
            return _take(self.observations, rows)
        lags = torch.arange(self.stack - 1, -1, -1, device=rows.device)
        frames = _take(self.observations, self.move(rows.unsqueeze(-1), -lags))
        within_episode = lags <= _take(self.ages, rows).unsqueeze(-1)
        return (frames * within_episode[..., None, None, None]).flatten(2, 3)

    def _pushed(self, stacks: Tensor, newest: Tensor) -> Tensor:
        if self.stack == 1:
            return newest
        return torch.cat([stacks[:, :, newest.shape[2] :], newest], dim=2)

    def _window(self, starts: Tensor, horizon: int) -> Window:
        starts = starts.unsqueeze(1)
        steps = torch.arange(horizon + 1, device=starts.device).unsqueeze(-1)
        rows = self.move(starts, steps)
        logged = (_take(self.ages, rows) == _take(self.ages, starts) + steps).cumprod(1).bool()
        actions = _take(self.actions, rows)
        actions = actions * logged.view(*logged.shape, *[1] * (actions.ndim - 3))

        targets = _take(self.next_rows, rows)
        known = (logged & (targets != UNKNOWN) & (targets != rows))[:, :-1]
        last = (known.sum(1, keepdim=True) - 1).clamp(min=0)
        rows = self.move(starts, torch.minimum(steps[1:-1], last)).flatten(1)
        return Window(actions, known, self._pushed(self._stacks(rows), self.successors(rows)))

    def largest_reward(self) -> float:
        return float(self.rewards.nan_to_num().abs().max())


class OfflineReplay(Replay):
    """A dataset that all members share."""

    def __init__(self, dataset: Dataset, device: torch.device) -> None:
        def place(array: np.ndarray) -> Tensor:
            with warnings.catch_warnings():
                # Frames stay mapped from disk, read-only. Nothing here writes to them.
                warnings.filterwarnings("ignore", "The given NumPy array is not writable")
                return torch.from_numpy(array).to(device)

        space = dataset.observation_space
        self.stack = space.stack
        if space.pixels:  # joining the two tables would copy every frame
            self.observations, self.last_frames = map(
                place, [dataset.observations, dataset.successors]
            )
        else:
            self.observations = place(dataset.all_observations().reshape(-1, *space.input_shape))
            self.last_frames = self.observations[:0]
        self.actions = place(dataset.action_space.to_unit(dataset.actions))
        self.rewards = place(dataset.rewards)
        self.continues = place(~dataset.terminals).float()
        self.next_rows = place(dataset.next_rows)
        self.ages = place(dataset.ages())
        self.rows = place(dataset.transition_rows())

    def pick(self, draws: Tensor) -> Tensor:
        return _take(self.rows, draws % len(self.rows))

    def keep_returns(self, returns_to_go: Returns) -> None:
        rows = torch.arange(len(self.rewards), device=self.rewards.device)
        self.returns = returns_to_go(self.rewards.nan_to_num(), self.goes_on(rows) * self.continues)

    def move(self, rows: Tensor, steps: Tensor | int) -> Tensor:
        return (rows + steps).clamp(0, len(self.rewards) - 1)

    def successors(self, rows: Tensor) -> Tensor:
        if not len(self.last_frames):
            return super().successors(rows)
        targets, count = _take(self.next_rows, rows), len(self.observations)
        return torch.where(
            (targets < count)[..., None, None, None],
            _take(self.observations, targets.clamp(max=count - 1)),
            _take(self.last_frames, (targets - count).clamp(min=0)),
        )
