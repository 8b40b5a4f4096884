"""Which draw each observation of a batch gets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from stitchrl.augment import transforms
from stitchrl.augment.settings import Augment
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise

UNIFORM_DRAWS = {"crop": 2, "shift": 2, "cutout": 4, "amplitude": 1}


class Draw(NamedTuple):
    numbers: Tensor  # (members, batch, n)
    on: Tensor  # (members, batch)


class Augmenter:
    """Takes raw observations, and gives them augmented and scaled.

    Vectors change after scaling, so that a σ means the same in any unit.
    """

    def __init__(
        self, each: Sequence[Augment], noise: Noise, scale: Callable[[Tensor], Tensor]
    ) -> None:
        self.settings, self.noise, self.scale = each[0], noise, scale

        def column(name: str) -> Tensor:
            return torch.tensor([getattr(own, name) for own in each], device=noise.device)[:, None]

        self.same, self.p_aug = column("same"), column("p_aug")
        self.sigma, self.low, self.high = (
            column(name).float().unsqueeze(-1) for name in ("sigma", "min", "max")
        )

    def draw(self, purpose: str, raw: Tensor) -> Draw:
        kind, (_, rows, size, *_) = self.settings.kind, raw.shape
        if kind == "gaussian":
            numbers = self.noise.normal(f"augment {purpose}", rows, size)
        else:
            count = size if self.settings.per_dimension else UNIFORM_DRAWS[kind]
            numbers = self.noise.uniform(f"augment {purpose}", rows, count)
        return Draw(numbers, self.noise.uniform(f"whether to augment {purpose}", rows) < self.p_aug)

    def apply(self, raw: Tensor, draw: Draw) -> Tensor:
        kind = self.settings.kind
        if kind == "gaussian":
            return transforms.gaussian(self.scale(raw), *draw, self.sigma)
        if kind == "amplitude":
            return transforms.amplitude(self.scale(raw), *draw, self.low, self.high)
        transform = getattr(transforms, kind)
        if raw.ndim == 3:
            return transform(self.scale(raw), *draw)
        return self.scale(transform(raw, *draw))  # bytes are quicker to move than floats

    def afresh(self, purpose: str, raw: Tensor) -> Tensor:
        return self.apply(raw, self.draw(purpose, raw))

    def __call__(self, raw: Batch) -> Batch:
        now, later = self.draw("s", raw.observations), self.draw("s'", raw.next_observations)
        later = Draw(
            torch.where(self.same[..., None], now.numbers, later.numbers),
            torch.where(self.same, now.on, later.on),
        )
        successors = self.apply(raw.next_observations, later)
        others = [
            self.afresh(f"s' {k}", raw.next_observations) for k in range(1, self.settings.k_aug)
        ]
        return replace(
            raw,
            observations=self.apply(raw.observations, now),
            next_observations=successors,
            other_successors=tuple(others),
            window=raw.window and raw.window.map_later(lambda each: self.afresh("later", each)),
            raw=raw,
        )
