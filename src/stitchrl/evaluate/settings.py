"""How snapshots are scored. None of this is part of a run's identity."""

from dataclasses import dataclass

from stitchrl.agents.settings.base import WIDEST
from stitchrl.errors import InputError
from stitchrl.schema import Section, setting

# Raise these when the same settings give other scores than before.
VERSION = 1
ESTIMATE_VERSION = 1

# Beyond these, a log cannot support an estimate.
MOST_OUTSIDE = 0.1
FEWEST_TRANSITIONS = 1000


@dataclass(frozen=True, kw_only=True)
class Evaluation(Section):
    episodes: int = setting(10, ge=1, le=100_000)  # for each snapshot
    seed: int = 0  # of the starting states, which all methods share
    epsilon: float | None = setting(None, ge=0, le=1)  # the chance of a random discrete action


@dataclass(frozen=True, kw_only=True)
class Estimation(Section):
    """Fitted Q evaluation, for a task that has no environment."""

    discount: float = setting(0.99, ge=0, lt=1)
    steps: int = setting(0, ge=0)  # enough for the discount when 0
    batch_size: int | None = setting(None, ge=1, le=2**16)  # 256, or 32 on images
    hidden: tuple[int, ...] = setting((64, 64), min_length=1, max_length=64)
    snapshots: int = setting(2, ge=1)  # of each run, evenly spaced up to its last

    def __post_init__(self) -> None:
        if not self.steps:
            enough = min(max(5000, round(50 / (1 - self.discount))), 200_000)
            object.__setattr__(self, "steps", enough)
        if not all(1 <= width <= WIDEST for width in self.hidden):
            raise ValueError(f"each width in 'hidden' must lie between 1 and {WIDEST}")

    def settles(self) -> bool:
        """A reward takes some ten updates to travel one step back."""
        return self.steps * (1 - self.discount) >= 25


def check_evaluation(evaluation: Evaluation, action_kind: str) -> None:
    if evaluation.epsilon and action_kind != "discrete":
        raise InputError("'evaluate.epsilon' is for discrete actions. Remove it.")
