"""What an update learns from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from torch import Tensor

Transform = Callable[[Tensor], Tensor]


class Window(NamedTuple):
    """The K steps that start with a transition. Past its episode's end, the last step repeats."""

    actions: Tensor  # (members, K + 1, batch, ...): a_0 to a_K, and zero where none was logged
    known: Tensor  # (members, K, batch): whether s_1 to s_K belong to the episode
    later: Tensor  # (members, (K − 1) × batch, ...): s_2 to s_K

    def map_later(self, function: Transform) -> "Window":
        return self._replace(later=function(self.later))


@dataclass(frozen=True)
class Batch:
    """Each tensor is (members, batch, ...)."""

    observations: Tensor
    actions: Tensor  # in [-1, 1], or ids
    rewards: Tensor
    next_observations: Tensor
    continues: Tensor  # 0 on a terminal; a time limit does not stop bootstrapping
    window: Window | None = None
    other_successors: tuple[Tensor, ...] = ()  # further augmentations of `next_observations`
    raw: "Batch | None" = None  # as it was sampled, before scaling and augmentation

    def map_observations(self, function: Transform) -> "Batch":
        return replace(
            self,
            observations=function(self.observations),
            next_observations=function(self.next_observations),
            window=self.window and self.window.map_later(function),
            raw=self,
        )
