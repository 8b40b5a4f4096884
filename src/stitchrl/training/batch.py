"""What an update learns from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

Transform = Callable[[Tensor], Tensor]
COLUMNS = ("observations", "actions", "rewards", "next_observations", "continues")


class Window(NamedTuple):
    """The K steps that start with a transition. Past its episode's end, the last step repeats."""

    actions: Tensor  # (members, K + 1, batch, ...): a_0 to a_K, and zero where none was logged
    known: Tensor  # (members, K, batch): whether s_1 to s_K belong to the episode
    later: Tensor  # (members, (K − 1) × batch, ...): s_2 to s_K

    def map_later(self, function: Transform) -> "Window":
        return self._replace(later=function(self.later))

    def followed_by(self, other: "Window") -> "Window":
        def by_step(own: Window) -> Tensor:
            return own.later.unflatten(1, (own.known.shape[1] - 1, own.known.shape[2]))

        return Window(
            torch.cat([self.actions, other.actions], dim=2),
            torch.cat([self.known, other.known], dim=2),
            torch.cat([by_step(self), by_step(other)], dim=2).flatten(1, 2),
        )


@dataclass(frozen=True)
class Batch:
    """Each tensor is (members, batch, ...)."""

    observations: Tensor
    actions: Tensor  # in [-1, 1], or ids
    rewards: Tensor
    next_observations: Tensor
    continues: Tensor  # 0 on a terminal; a time limit does not stop bootstrapping
    window: Window | None = None
    next_actions: Tensor | None = None  # NaN where none was logged
    returns: Tensor | None = None  # discounted, from here to the episode's end
    other_successors: tuple[Tensor, ...] = ()  # further augmentations of `next_observations`
    raw: "Batch | None" = None  # as it was sampled, before scaling and augmentation

    def successors(self) -> Tensor:
        """Every augmentation of s', one after the other."""
        if not self.other_successors:
            return self.next_observations
        return torch.cat([self.next_observations, *self.other_successors], dim=1)

    def followed_by(self, other: "Batch") -> "Batch":
        """The rows of two sampled batches. Imagined rows bring no window, so theirs is left out."""
        joined = {
            name: torch.cat([getattr(self, name), theirs], dim=1)
            for name in (*COLUMNS, "next_actions", "returns")
            if (theirs := getattr(other, name)) is not None
        }
        both = self.window and other.window and self.window.followed_by(other.window)
        return Batch(**joined, window=both or self.window)  # type: ignore[arg-type]

    def first(self, rows: int) -> "Batch":
        """The rows from before `followed_by` added imagined ones."""
        columns = (getattr(self, name)[:, :rows] for name in COLUMNS)
        return replace(Batch(*columns), window=self.window, raw=self.raw and self.raw.first(rows))

    def map_observations(self, function: Transform) -> "Batch":
        return replace(
            self,
            observations=function(self.observations),
            next_observations=function(self.next_observations),
            window=self.window and self.window.map_later(function),
            raw=self,
        )
