"""The one Dataset type, and its form on disk."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from stitchrl.files import atomic, check_format, read_json, write_json
from stitchrl.spaces import ActionSpace, ObservationSpace

FORMAT = 1
RECORD = "dataset.json"
ARRAYS = (
    "observations",
    "actions",
    "rewards",
    "terminals",
    "next_rows",
    "successors",
    "episode_ends",
    "finished",
)
UNKNOWN = -1
IMAGE_SAMPLE = 5000  # frames


def row_blocks(array: np.ndarray, size: int = 2**22) -> list[slice]:
    """Slices of about `size` bytes, for work on a large array without large temporaries."""
    rows = max(1, size * len(array) // max(1, array.nbytes))
    return [slice(start, min(start + rows, len(array))) for start in range(0, len(array), rows)]


def evenly(array: np.ndarray, most: int) -> np.ndarray:
    """At most so many of its rows, evenly spaced."""
    return array[:: -(-len(array) // most)]


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Logged episodes, back to back. Row t is an observation, its action, and that one's reward."""

    observations: np.ndarray  # (steps, ...): float32, or uint8 frames (steps, C, H, W)
    actions: np.ndarray  # (steps, dimensions) float32 in the user's units, or (steps,) int64
    rewards: np.ndarray  # (steps,) float32
    terminals: np.ndarray  # (steps,) bool: true ends, where bootstrapping stops
    # Each step's successor, as a row of `all_observations()`, or UNKNOWN. A terminal whose
    # successor was not logged points at itself: its value is masked anyway.
    next_rows: np.ndarray
    successors: np.ndarray  # the successors that are not simply the next row
    episode_ends: np.ndarray  # (episodes,) one past each episode's last row
    finished: np.ndarray  # (episodes,) bool: false where the log stops in mid-episode
    observation_space: ObservationSpace
    action_space: ActionSpace
    rewards_clipped: bool = False
    notes: tuple[str, ...] = ()  # what was assumed in reading it, and what looked wrong

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return (
            f"Dataset({len(self)} steps, {len(self.episode_ends)} episodes, observations "
            f"{self.observation_space.shape}, actions {self.action_space})"
        )

    def all_observations(self) -> np.ndarray:
        if len(self.successors):
            return np.concatenate([self.observations, self.successors])
        return self.observations

    def next_observations(self, rows: np.ndarray) -> np.ndarray:
        """The successors of `rows`, which must be transitions."""
        targets = self.next_rows[rows]
        stored_apart = targets >= len(self)
        found = self.observations[np.where(stored_apart, 0, targets)]
        found[stored_apart] = self.successors[targets[stored_apart] - len(self)]
        return found

    def transition_rows(self) -> np.ndarray:
        """The rows that TD learning can use: terminals, and those with a known successor."""
        return np.flatnonzero(self.next_rows != UNKNOWN)

    def ages(self) -> np.ndarray:
        """For each row, how many rows lead up to it with no episode end or reset between."""
        rows = np.arange(len(self))
        follows = np.concatenate([[False], self.next_rows[:-1] == rows[1:]])
        return rows - np.maximum.accumulate(np.where(follows, 0, rows))

    def episode_starts(self) -> np.ndarray:
        return np.concatenate([[0], self.episode_ends[:-1]])

    def returns(self) -> np.ndarray:
        """The sum of the logged rewards of each finished episode."""
        return np.add.reduceat(self.rewards, self.episode_starts(), dtype=np.float64)[self.finished]

    def return_range(self) -> float:
        """From the worst finished episode to the best."""
        returns = self.returns()
        return float(np.ptp(returns)) if len(returns) else 0.0

    def first_observations(self, most: int | None = None) -> np.ndarray:
        """Those of the episodes, or of evenly spaced ones, as a network takes them."""
        rows = self.episode_starts()
        first, space = (
            self.observations[evenly(rows, most or len(rows))],
            self.observation_space,
        )
        if space.stack > 1:
            first = np.concatenate([*[np.zeros_like(first)] * (space.stack - 1), first], axis=1)
        return first.reshape(-1, *space.input_shape)

    def observation_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each input's mean and standard deviation; 1 for the latter where it never varies."""
        flat = self.observations.reshape(len(self), -1)
        mean = flat.mean(0, dtype=np.float64)
        squares = sum(np.square(flat[block] - mean).sum(0) for block in row_blocks(flat))
        std = np.sqrt(squares / len(self))
        # Variation at the level of float32 rounding is not signal.
        return mean, np.where(std > 1e-7 * np.abs(mean), std, 1.0)

    def image_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean stack of frames, and one standard deviation around it, from a sample."""
        frames = evenly(self.observations, IMAGE_SAMPLE)
        mean = frames.mean(0)
        std = np.sqrt(np.mean([np.square(frame - mean).mean() for frame in frames]))
        return np.tile(mean, (self.observation_space.stack, 1, 1)), np.full(1, max(std, 1.0))

    def _spaces(self) -> dict[str, Any]:
        return {
            "observation_space": asdict(self.observation_space),
            "action_space": asdict(self.action_space),
        }

    @cached_property
    def content_hash(self) -> str:
        sha = hashlib.sha256(json.dumps(self._spaces()).encode())
        for name in ARRAYS:
            array = getattr(self, name)
            sha.update(f"{name}{array.shape}".encode())
            for block in row_blocks(array):
                sha.update(np.ascontiguousarray(array[block]).data)
        return sha.hexdigest()

    def save(self, folder: Path, **extra: Any) -> None:
        """The record is written last: a folder without it is unfinished."""
        for name in ARRAYS:
            with atomic(folder / f"{name}.npy") as scratch, scratch.open("wb") as file:
                np.save(file, np.ascontiguousarray(getattr(self, name)), allow_pickle=False)
        record = {"format": FORMAT, "content_hash": self.content_hash, **self._spaces()}
        record |= {"rewards_clipped": self.rewards_clipped, "notes": self.notes}
        write_json(folder / RECORD, record | extra)

    @classmethod
    def open(cls, folder: Path) -> Self:
        """The arrays are mapped from disk, so opening costs nothing."""
        record = read_json(folder / RECORD)
        check_format(record, FORMAT, folder)
        dataset = cls(
            **{name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in ARRAYS},
            observation_space=ObservationSpace.from_json(record["observation_space"]),
            action_space=ActionSpace.from_json(record["action_space"]),
            rewards_clipped=record["rewards_clipped"],
            notes=tuple(record["notes"]),
        )
        vars(dataset)["content_hash"] = record["content_hash"]
        return dataset
