"""What each Snakemake rule runs. Jobs read the plan that was checked, not the study file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from stitchrl.errors import InputError, about
from stitchrl.files import digest, read_json, write_bytes, write_json
from stitchrl.pipeline.store import FORMAT, Store
from stitchrl.study.plan import Plan
from stitchrl.validation import validate


class Jobs:
    """Imports wait until a job needs them, so one with nothing left to do ends at once."""

    def __init__(self, store: Store, plan: Plan) -> None:
        self.store = store
        self.plan = plan
        self.folder = store.root / plan.name
        self.fault_file = store.work / "fault.txt"

    @classmethod
    def from_file(cls, plan_file: Path, root: Path) -> Self:
        return cls(Store(root), validate(Plan, read_json(plan_file)))

    def run(self, rule: str, names: Sequence[str]) -> None:
        try:
            getattr(self, rule)(*names)
        except InputError as error:
            write_bytes(self.fault_file, str(error).encode())
            raise

    # Snakemake deletes a job's outputs before it runs, so these records stand in for the store.

    def download_record(self, source: str) -> Path:
        return self.store.work / "downloads" / f"{source}.json"

    def train_record(self, pack: str) -> Path:
        return self.store.root / "jobs" / f"train-{pack}.json"

    def evaluate_record(self, pack: str, scoring: str) -> Path:
        return self.store.root / "jobs" / f"evaluate-{pack}-{scoring}.json"

    def estimate_record(self, source: str, key: str) -> Path:
        return self.store.root / "jobs" / f"estimate-{source}-{key}.json"

    def estimate_key(self, source: str) -> str:
        return digest([self.plan.estimates[source], self.plan.estimated_phases(source)])

    def scores_record(self) -> Path:
        """Named after the whole plan, so that any change to the study gathers scores again."""
        return self.folder / f".plan-{self.plan.id}"

    def download(self, source: str) -> None:
        from stitchrl.data.fetch import fetch

        with about(self.plan.sources[source]):
            path = fetch(self.plan.sources[source])
        write_json(self.download_record(source), {"format": FORMAT, "path": str(path)})

    def prepare(self, source: str) -> None:
        from stitchrl.pipeline.prepare import prepare

        prepare(self.plan, self.store, source)

    def train(self, pack: str) -> None:
        phases = self.plan.packs[pack].phases
        if not all(map(self.store.has, phases)):
            from stitchrl.data.dataset import Dataset
            from stitchrl.pipeline.train import train_pack

            source = self.plan.phases[phases[0]].data
            dataset = Dataset.open(self.store.data(source)) if source else None
            train_pack(self.plan, self.store, self.plan.packs[pack], dataset)
        write_json(self.train_record(pack), {"format": FORMAT, "phases": phases})

    def evaluate(self, pack: str, scoring: str) -> None:
        phases = self.plan.packs[pack].phases
        if not self.store.has_scores(phases, scoring):
            from stitchrl.pipeline.evaluate import evaluate_pack

            evaluate_pack(self.plan, self.store, pack, scoring)
        self.prune(pack)
        write_json(self.evaluate_record(pack, scoring), {"format": FORMAT, "phases": phases})

    def estimate(self, source: str) -> None:
        phases = self.plan.estimated_phases(source)
        if not self.store.has_scores(phases, self.plan.estimates[source]):
            from stitchrl.pipeline.estimate import estimate_source

            estimate_source(self.plan, self.store, source)
        record = self.estimate_record(source, self.estimate_key(source))
        write_json(record, {"format": FORMAT, "phases": phases})

    def prune(self, pack: str) -> None:
        phases = self.plan.packs[pack].phases
        scorings = [scoring for own, scoring in self.plan.scorings if own == pack]
        scored = scorings and all(self.store.has_scores(phases, each) for each in scorings)
        if self.plan.keep_snapshots and scored:
            for phase in phases:
                self.store.prune(phase, self.plan.keep_snapshots)

    def scores(self) -> None:
        from stitchrl.pipeline.gather import gather

        for earlier in self.folder.glob(".plan-*"):
            earlier.unlink()
        for pack in self.plan.packs if self.plan.keep_snapshots else ():
            self.prune(pack)  # those that were scored before the study asked for it
        gather(self.plan, self.store, self.folder)
        write_json(self.scores_record(), {"format": FORMAT})

    def report(self) -> None:
        from stitchrl.pipeline.video import filming

        with filming(self.plan, self.folder) as videos:
            from stitchrl.report.build import report_study

            print(f"The report: {report_study(self.folder, videos)}")
