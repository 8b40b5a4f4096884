"""How snapshots are scored. None of this is part of a run's identity."""

from dataclasses import dataclass

from stitchrl.errors import InputError
from stitchrl.schema import Section, setting

# Raise this when the same settings give other scores than before.
VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Evaluation(Section):
    episodes: int = setting(10, ge=1, le=100_000)  # for each snapshot
    seed: int = 0  # of the starting states, which all methods share
    epsilon: float | None = setting(None, ge=0, le=1)  # the chance of a random discrete action


def check_evaluation(evaluation: Evaluation, action_kind: str) -> None:
    if evaluation.epsilon and action_kind != "discrete":
        raise InputError("'evaluate.epsilon' is for discrete actions. Remove it.")
