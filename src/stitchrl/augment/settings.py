"""The `augment` block of an agent's settings."""

from dataclasses import dataclass
from typing import Literal

from stitchrl.schema import Section, per_member, setting

OWN_SETTINGS = {"gaussian": ("sigma",), "amplitude": ("min", "max", "per_dimension")}


@dataclass(frozen=True, kw_only=True)
class Augment(Section):
    kind: Literal["amplitude", "gaussian", "crop", "shift", "cutout"]
    sigma: float = per_member(0.01, ge=0)
    min: float = per_member(0.8)
    max: float = per_member(1.2)
    per_dimension: bool = False
    same: bool = per_member(False)  # s' gets the draw of s
    p_aug: float = per_member(1.0, ge=0, le=1)
    k_aug: int = setting(1, ge=1, le=64)  # draws of s' that the TD target averages over
    no_c_aug: bool = False  # CQL's penalty sees clean observations
    critic_only: bool = False

    def __post_init__(self) -> None:
        for kind, names in OWN_SETTINGS.items():
            for name in names:
                if kind != self.kind and getattr(self, name) != getattr(Augment, name):
                    raise ValueError(f"'{name}' is for the kind '{kind}', not '{self.kind}'")
        if self.min > self.max:
            raise ValueError("'min' must not be more than 'max'")

    def misfit(self, pixels: bool) -> str | None:
        if not pixels and self.kind in ("crop", "shift"):
            return f"'{self.kind}' is for images. For vectors use amplitude, gaussian or cutout"
        if pixels and (self.kind == "gaussian" or self.per_dimension):
            return "noise on each dimension is for vectors. For images use crop, shift or cutout"
        return None
