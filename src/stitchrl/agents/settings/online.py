"""The `online` block."""

from dataclasses import dataclass, replace
from typing import Self

from stitchrl.schema import Section, duration, per_member, setting

OFFLINE_SHARE = 0.5


@dataclass(frozen=True, kw_only=True)
class Exploration(Section):
    """The chance of a random discrete action, which moves linearly from `start` to `end`."""

    start: float = setting(1.0, ge=0, le=1)
    end: float = setting(0.01, ge=0, le=1)
    steps: int | None = duration(None, ge=1)  # a tenth of the online steps when unset

    def at(self, step: int, online_steps: int) -> float:
        progress = min(1, step / (self.steps or online_steps / 10))
        return self.start + progress * (self.end - self.start)


@dataclass(frozen=True, kw_only=True)
class Online(Section):
    """Training by interaction."""

    after: int = duration(0, ge=0)  # offline updates first; they count towards `steps`
    warmup: int = duration(1000, ge=1)  # environment steps before the first online update
    buffer_size: int = setting(1_000_000, ge=1)
    update_every: int | None = setting(None, ge=1)  # environment steps; 1 when unset
    updates_per_step: int | None = setting(None, ge=1, le=100)  # 1 when unset
    offline_share: float | None = setting(None, ge=0, lt=1)  # of each batch, from the dataset
    epsilon: Exploration | None = None

    def __post_init__(self) -> None:
        if (self.update_every or 1) > 1 and (self.updates_per_step or 1) > 1:
            raise ValueError("give 'update_every' or 'updates_per_step', not both")

    def resolved(self) -> Self:
        """Fine-tuning mixes unless told not to. A share of 0 is no part of a run's identity."""
        unset = self.offline_share is None and self.after
        return replace(self, offline_share=OFFLINE_SHARE if unset else self.offline_share or None)


@dataclass(frozen=True, kw_only=True)
class ConservativeOnline(Online):
    """What becomes of CQL's penalty after the switch. Unset, it stays as it was."""

    alpha: float | None = setting(None, ge=0)
    alpha_decay: float | None = setting(None, ge=0, le=1)  # a factor; 0 ends the penalty
    alpha_decay_every: int | None = duration(None, ge=1)
    target_gap: float | None = per_member(None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.alpha_decay is None) != (self.alpha_decay_every is None):
            raise ValueError("give 'alpha_decay' and 'alpha_decay_every' together")

    def decay_at(self, step: int) -> float:
        if self.alpha_decay is None or self.alpha_decay_every is None:
            return 1.0
        return self.alpha_decay ** ((step - self.after) // self.alpha_decay_every)
