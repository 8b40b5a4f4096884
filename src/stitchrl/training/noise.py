"""Each member's own random streams, drawn ahead so that the update itself draws nothing."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from stitchrl.files import derive_seed

BLOCK = 32  # updates drawn at a time

Draw = Callable[..., Tensor]


class Occasional:
    """Each member's random numbers for work between updates, as (members, rows, ...)."""

    def __init__(self, generators: Sequence[torch.Generator], rows: int, device: torch.device):
        self.generators, self.rows, self.device = generators, rows, device

    def _draw(self, draw: Draw, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        block = torch.empty(
            len(self.generators), self.rows, *shape, dtype=dtype, device=self.device
        )
        for generator, own in zip(self.generators, block, strict=True):
            draw(own, generator=generator)
        return block

    def normal(self, *shape: int) -> Tensor:
        return self._draw(Tensor.normal_, shape, torch.float32)

    def uniform(self) -> Tensor:
        return self._draw(Tensor.uniform_, (), torch.float32)

    def integers(self) -> Tensor:
        return self._draw(Tensor.random_, (), torch.int64)


class Noise:
    """Random numbers that are a function of the seed, the purpose and the step.

    So a run does not depend on its pack, a new stream disturbs no other, and a checkpoint
    needs no generator state. Blocks are refilled in place, between updates.
    """

    def __init__(self, seeds: Sequence[int], device: torch.device) -> None:
        self.seeds = seeds
        self.device = device
        self.cursor = torch.zeros(1, dtype=torch.int64, device=device)
        self._generator = torch.Generator(device if device.type == "cuda" else "cpu")
        self._streams: dict[str, tuple[Tensor, Draw]] = {}
        self._block = 0

    def seek(self, step: int) -> None:
        """Make the draws of `step` the current ones."""
        block, place = divmod(step, BLOCK)
        if block != self._block:
            self._block = block
            for purpose in self._streams:
                self._fill(purpose)
        self.cursor.fill_(place)

    def normal(self, purpose: str, *shape: int) -> Tensor:
        return self._current(purpose, shape, torch.float32, Tensor.normal_)

    def uniform(self, purpose: str, *shape: int) -> Tensor:
        """Uniform on [0, 1)."""
        return self._current(purpose, shape, torch.float32, Tensor.uniform_)

    def integers(self, purpose: str, *shape: int) -> Tensor:
        """Uniform on [0, 2⁶³), so that a remainder picks among any number of rows evenly."""
        return self._current(purpose, shape, torch.int64, Tensor.random_)

    def occasional(self, purpose: str, rows: int) -> Occasional:
        generators = [
            torch.Generator(self._generator.device).manual_seed(derive_seed(seed, purpose))
            for seed in self.seeds
        ]
        return Occasional(generators, rows, self.device)

    def _current(
        self, purpose: str, shape: tuple[int, ...], dtype: torch.dtype, draw: Draw
    ) -> Tensor:
        if purpose not in self._streams:
            block = torch.empty((len(self.seeds), BLOCK, *shape), dtype=dtype, device=self.device)
            self._streams[purpose] = block, draw
            self._fill(purpose)
        return self._streams[purpose][0].index_select(1, self.cursor).squeeze(1)

    def _fill(self, purpose: str) -> None:
        block, draw = self._streams[purpose]
        for seed, own in zip(self.seeds, block, strict=True):
            self._generator.manual_seed(derive_seed(seed, purpose, self._block))
            draw(own, generator=self._generator)
