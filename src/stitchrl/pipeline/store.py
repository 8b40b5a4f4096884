"""The folder where data, runs and scores live, each under the hash of what made it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from stitchrl.files import check_format, read_json, snapshot_path

FORMAT = 1  # of every record here
RESULTS = Path("results")


@dataclass(frozen=True)
class Store:
    root: Path

    @property
    def work(self) -> Path:
        """Checkpoints, locks and logs: what is not worth versioning."""
        return self.root / ".work"

    def data(self, source: str) -> Path:
        return self.root / "data" / source

    def phase(self, phase: str) -> Path:
        return self.root / "runs" / phase

    def snapshot(self, phase: str, step: int) -> Path:
        return snapshot_path(self.phase(phase), step)

    def snapshots(self, phase: str) -> list[int]:
        """The steps of those that have not been pruned."""
        steps = self.record(phase)["snapshots"]
        return [step for step in steps if self.snapshot(phase, step).exists()]

    def spaced_snapshots(self, phase: str, count: int) -> list[int]:
        """The steps of up to `count` evenly spaced ones, of which one is the last."""
        steps = self.snapshots(phase)
        if len(steps) <= count:
            return steps
        wanted = (steps[-1] * index / count for index in range(1, count + 1))
        return sorted({min(steps, key=lambda step: abs(step - at)) for at in wanted})

    def prune(self, phase: str, keep: int) -> None:
        for step in set(self.snapshots(phase)) - set(self.spaced_snapshots(phase, keep)):
            self.snapshot(phase, step).unlink(missing_ok=True)

    def scores(self, phase: str, scoring: str) -> Path:
        return self.phase(phase) / "scores" / f"{scoring}.json"

    def lock(self, name: str) -> Path:
        (self.work / "locks").mkdir(parents=True, exist_ok=True)
        return self.work / "locks" / name

    def in_training(self, phase: str) -> bool:
        """A job holds a phase's lock while it trains it, and a killed one holds none."""
        if not (path := self.work / "locks" / phase).exists():
            return False
        try:
            with FileLock(path, blocking=False):
                return False
        except Timeout:
            return True

    def has(self, phase: str) -> bool:
        """A phase's folder arrives whole, by a rename. It may record a failure."""
        return (self.phase(phase) / "phase.json").exists()

    def has_scores(self, phases: Iterable[str], scoring: str) -> bool:
        return all(self.scores(phase, scoring).exists() for phase in phases)

    def record(self, phase: str) -> dict[str, Any]:
        return read_record(self.phase(phase) / "phase.json")


def read_record(path: Path) -> dict[str, Any]:
    record = read_json(path)
    check_format(record, FORMAT, path)
    return record
