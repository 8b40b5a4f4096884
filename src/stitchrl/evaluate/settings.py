"""How snapshots are scored. None of this is part of a run's identity."""

from dataclasses import dataclass

from stitchrl.schema import Section, setting

# Raise this when the same settings give other scores than before.
VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Evaluation(Section):
    episodes: int = setting(10, ge=1, le=100_000)  # for each snapshot
    seed: int = 0  # of the starting states, which all methods share
