"""The folder where data, runs and scores live, each under the hash of what made it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stitchrl.files import check_format, read_json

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
