"""The `ssl` block of an agent's settings."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from stitchrl.schema import Section, duration, per_member, setting


@dataclass(frozen=True, kw_only=True)
class SelfSupervision(Section):
    kind: Literal["curl", "spr", "sgi"]
    normalise: Literal["none", "layer", "batch", "min_max"] = "none"
    hide_action: bool = False  # a critic's encoder gets a zero action in place of the logged one
    # These have defaults that depend on the kind: see `resolved`.
    weight: float | None = per_member(None, ge=0)
    momentum: float | None = setting(None, gt=0, le=1)  # the encoder's weight in its copy's update
    horizon: int | None = setting(None, ge=1, le=64)
    pretrain_steps: int | None = duration(None, ge=1)
    pretrained_lr_divisor: float | None = setting(None, gt=0)

    def __post_init__(self) -> None:
        if self.kind == "curl" and self.horizon:
            raise ValueError("'horizon' is for spr and sgi, not curl")
        if self.kind != "sgi" and (self.pretrain_steps or self.pretrained_lr_divisor):
            raise ValueError(f"only sgi has a pre-training phase, not {self.kind}")

    def resolved(self, augmented: bool, steps: int) -> Self:
        defaults: dict = {
            "curl": {"weight": 1.0, "momentum": 0.01},
            "spr": {"weight": 2.0, "momentum": 1.0 if augmented else 0.01, "horizon": 5},
            "sgi": {"weight": 2.0, "momentum": 0.01, "horizon": 5}
            | {"pretrain_steps": max(steps, 1), "pretrained_lr_divisor": 3.0},
        }[self.kind]
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})
