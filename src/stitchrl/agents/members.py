"""The runs of a pack."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Generic, TypeVar

import torch
from torch import Tensor

from stitchrl.agents.settings.base import Settings
from stitchrl.files import derive_seed
from stitchrl.nets.layers import Generators
from stitchrl.spaces import ActionSpace, ObservationSpace

S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Members(Generic[S]):
    """Their settings differ in `per_member` fields at most."""

    settings: Sequence[S]
    seeds: Sequence[int]
    observations: ObservationSpace
    actions: ActionSpace
    device: torch.device

    def __len__(self) -> int:
        return len(self.seeds)

    def each(self, name: str) -> Tensor:
        """A numeric setting such as `ssl.weight`, as one value for each member."""
        values = list(map(attrgetter(name), self.settings))
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def generators(self, network: str) -> Generators:
        """On the CPU, so that a seed starts from the same weights on every device."""
        return [torch.Generator().manual_seed(derive_seed(seed, network)) for seed in self.seeds]
