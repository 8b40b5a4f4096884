"""Rows as a reader found them, before any check or episode logic."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stitchrl.data.options import Actions

Observations = np.ndarray | dict[str, np.ndarray]


@dataclass
class Log:
    observations: Observations
    actions: np.ndarray
    rewards: np.ndarray
    terminals: np.ndarray | None = None
    timeouts: np.ndarray | None = None
    next_observations: Observations | None = None
    # For formats with one more observation than actions: one for each episode, in order.
    final_observations: Observations | None = None
    cuts: np.ndarray | None = None  # rows where an episode's log stops although it went on
    gaps: np.ndarray | None = None  # rows after which some of the same episode are missing

    declared_actions: Actions | None = None  # what the file itself says
    typed_actions: bool = True  # false where an id and a float are stored alike, as in text
    terminals_end_episodes: bool = True  # false where `timeouts` marks every finish
    frame_stack: int = 1
    rewards_clipped: bool = False
    rewards_on_arrival: bool = False
    notes: list[str] = field(default_factory=list)

    # For messages, in the file's own terms.
    columns: dict[str, list[str]] = field(default_factory=dict)
    place: Callable[[int], str] = "row {}".format

    def last_rows(self) -> np.ndarray:
        """The rows that `final_observations` belong to."""
        flags = [self.timeouts, self.cuts, self.terminals if self.terminals_end_episodes else None]
        return np.flatnonzero(np.any([each for each in flags if each is not None], axis=0))

    def name(self, role: str, column: Any = 0) -> str:
        return f"column '{self.columns[role][column]}'" if role in self.columns else f"'{role}'"
