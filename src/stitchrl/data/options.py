"""What a user can declare about a dataset, in a study's task, with `--set` or in Python."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

from stitchrl.schema import Section, setting

if TYPE_CHECKING:
    from stitchrl.spaces import ActionSpace

Names = str | tuple[str, ...] | None  # a name, a pattern such as `sensor_*`, or a list of either
BUILT_IN_POLICIES = ("random", "pong-player")
DONE = ("done", "dones")


@dataclass(frozen=True, kw_only=True)
class Columns(Section):
    """Which columns of a table, or arrays of a file, play each role."""

    observations: Names = None
    actions: Names = None
    reward: str | None = None
    next_observations: Names = None
    episode: str | None = None
    step: str | None = None
    terminal: str | None = None
    timeout: str | None = None


@dataclass(frozen=True, kw_only=True)
class Actions(Section):
    """A declared action space: `choices` for discrete actions, `low` and `high` for others."""

    kind: Literal["continuous", "discrete"] | None = None
    choices: int | None = setting(None, ge=1, le=2**16)
    low: float | tuple[float, ...] | None = None
    high: float | tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        bounded = self.low is not None or self.high is not None
        discrete = self.choices is not None or self.kind == "discrete"
        if discrete and (bounded or self.kind == "continuous"):
            raise ValueError("give 'choices' for discrete actions, or 'low' and 'high', not both")
        if not (discrete or bounded or self.kind):
            raise ValueError("give 'kind', 'choices', or 'low' and 'high'")
        object.__setattr__(self, "kind", "discrete" if discrete else "continuous")

    @classmethod
    def of(cls, space: "ActionSpace") -> Self:
        """An environment's space. Where that is unbounded, the data's own range will serve."""
        if space.kind == "discrete":
            return cls(choices=space.size)
        if all(map(math.isfinite, space.low + space.high)):
            return cls(low=space.low, high=space.high)
        return cls(kind="continuous")


@dataclass(frozen=True, kw_only=True)
class DataOptions(Section):
    """None means 'not declared' throughout, which keeps an option out of the data's identity."""

    columns: Columns | None = None
    exclude: tuple[str, ...] | None = None  # columns, or fields of a dict observation
    decimal: Literal[".", ","] | None = None
    actions: Actions | None = None
    clip_actions: bool | None = None
    max_episode_steps: int | None = setting(None, ge=1)
    episodes_end_at: Literal["timeouts"] | None = None  # terminals then mark goals, not resets
    terminals_are_timeouts: bool | None = None
    reward_timing: Literal["on_arrival"] | None = None  # a row's reward is for the previous action
    frame_stack: int | None = setting(None, ge=1, le=64)
    size: int | None = setting(None, ge=1, le=10**8)  # steps to collect, for a `-local` name
    sha256: str | None = None  # of the file at a URL


@dataclass(frozen=True, kw_only=True)
class Recipe(Section):
    """How to collect a dataset in a simulator."""

    policy: str = "random"
    steps: int = setting(100_000, ge=1, le=10**8)
    seed: int = 0
    deterministic: bool = False
