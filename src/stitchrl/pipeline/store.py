"""The folder where data, runs and scores live, each under the hash of what made it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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

    def prune(self, phase: str, keep: int) -> None:
        """Delete all but `keep` evenly spaced snapshots, of which one is the last."""
        steps = self.snapshots(phase)
        if len(steps) > keep:
            wanted = (steps[-1] * index / keep for index in range(1, keep + 1))
            kept = {min(steps, key=lambda step: abs(step - at)) for at in wanted}
            for step in set(steps) - kept:
                self.snapshot(phase, step).unlink(missing_ok=True)

    def scores(self, phase: str, scoring: str) -> Path:
        return self.phase(phase) / "scores" / f"{scoring}.json"

    def lock(self, name: str) -> Path:
        (self.work / "locks").mkdir(parents=True, exist_ok=True)
        return self.work / "locks" / name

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
