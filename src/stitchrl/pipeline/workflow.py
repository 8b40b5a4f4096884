"""What the Snakefile needs before its rules: a checked plan, and a store that tells the truth."""

import os
import shlex
import shutil
import socket
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from filelock import FileLock, Timeout

import stitchrl
from stitchrl.errors import InputError
from stitchrl.files import write_json
from stitchrl.pipeline.jobs import Jobs
from stitchrl.pipeline.prepare import check_plan
from stitchrl.pipeline.store import RESULTS, Store
from stitchrl.study.expand import read_study
from stitchrl.validation import to_json

SNAKEMAKE = Path(".snakemake")
PLAN = "STITCHRL_PLAN"  # a cluster's jobs inherit the environment


def _refuse(message: object) -> NoReturn:
    print(f"error: {message}", file=sys.stderr, flush=True)
    os._exit(2)  # Snakemake would turn an exception into a traceback and status 1


class Workflow(Jobs):
    @property
    def plan_file(self) -> Path:
        return self.store.work / "plans" / f"{self.plan.id}.json"

    def command(self, deployed: bool) -> str:
        """The start of every rule's command. It holds no text of the user's.

        An environment that Snakemake deploys has the dependencies, and is lent this package.
        """
        python = [sys.executable]
        if deployed:
            library = self.store.work / "library"
            library.mkdir(parents=True, exist_ok=True)
            package = Path(stitchrl.__file__).resolve().parent
            if (link := library / "stitchrl").resolve() != package:
                link.unlink(missing_ok=True)
                link.symlink_to(package)
            python = ["env", f"PYTHONPATH={library}", "python"]
        words = [*python, "-m", "stitchrl", "job", self.store.root, self.plan_file]
        return shlex.join(map(str, words))

    def log(self, name: str) -> Path:
        return self.store.work / "logs" / f"{name}.log"

    def sources_of(self, *kinds: str) -> str:
        """A wildcard's pattern for the sources of these kinds."""
        return "|".join(name for name, s in self.plan.sources.items() if s.kind in kinds) or "none"

    def dataset(self, source: str) -> Path:
        return self.store.data(source) / "dataset.json"

    def downloads(self, source: str) -> list[Path]:
        return [] if self.plan.sources[source].kind == "file" else [self.download_record(source)]

    def train_inputs(self, pack: str) -> list[Path]:
        """Training waits for every dataset, so that a fault in one stops the study first."""
        if self.train_record(pack).exists():
            return []
        parents = map(self.train_record, self.plan.parent_packs(pack))
        return [*map(self.dataset, self.plan.sources), *parents]

    def estimate_inputs(self, source: str) -> list[Path]:
        packs = {self.plan.pack_of[phase] for phase in self.plan.estimated_phases(source)}
        return [self.dataset(source), *map(self.train_record, sorted(packs))]

    def effort(self, pack: str) -> int:
        """A rough order of size. Long jobs start first, so that no core idles at the end."""
        phases = self.plan.packs[pack].phases
        return (len(phases) * self.plan.phases[phases[0]].effort()).bit_length()

    def scores_inputs(self) -> list[Path]:
        return [
            *map(self.dataset, self.plan.sources),
            *map(self.train_record, self.plan.packs),
            *(self.evaluate_record(*job) for job in self.plan.scorings),
            *(self.estimate_record(each, self.estimate_key(each)) for each in self.plan.estimates),
        ]

    def drop_false_records(self) -> None:
        """A record of runs or scores that have since been deleted would hide the work to do."""
        for pack, own in self.plan.packs.items():
            if not all(map(self.store.has, own.phases)):
                self.train_record(pack).unlink(missing_ok=True)
        for pack, scoring in self.plan.scorings:
            if not self.store.has_scores(self.plan.packs[pack].phases, scoring):
                self.evaluate_record(pack, scoring).unlink(missing_ok=True)
        for source, scoring in self.plan.estimates.items():
            if not self.store.has_scores(self.plan.estimated_phases(source), scoring):
                self.estimate_record(source, self.estimate_key(source)).unlink(missing_ok=True)
        if not all(path.exists() for path in self.scores_inputs()):
            self.scores_record().unlink(missing_ok=True)

    def repeat_input_fault(self) -> None:
        """After a failed job: if the user's input was at fault, end on its message."""
        if self.fault_file.exists():
            _refuse(self.fault_file.read_text())

    def take_over_folder(self) -> None:
        """Refuse to start beside a live run. The system frees this lock when its holder dies."""
        holder = self.store.work / "holder"
        self._lock = FileLock(self.store.lock("snakemake"), thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"{self.store.root.resolve()}: a study is already running here "
                f"({holder.read_text()}). Wait for it, or stop it."
            ) from None
        self.fault_file.unlink(missing_ok=True)
        holder.write_text(f"'{self.plan.name}', process {os.getpid()} on {socket.gethostname()}")
        # Whatever Snakemake still has locked or marked as incomplete is a dead run's. Every
        # output is written by a rename, so one that exists is whole.
        for leftovers in ("locks", "incomplete"):
            shutil.rmtree(SNAKEMAKE / leftovers, ignore_errors=True)
            (SNAKEMAKE / leftovers).mkdir(parents=True)


def open_workflow(
    study_files: Sequence[str | Path], overrides: Mapping[str, Any], main: bool, dry: bool
) -> Workflow:
    """`main` is false where a cluster job reads the Snakefile again."""
    if not main and PLAN in os.environ:  # the study or its data may have been edited since
        return Workflow.from_file(Path(os.environ[PLAN]), RESULTS)
    try:
        # `--config study=FILE` spares the file Snakemake's own parser, whose errors are less clear.
        overrides = dict(overrides)
        study_files = [*study_files, *filter(None, [overrides.pop("study", None)])]
        if len(study_files) > 1:
            raise InputError("give one study file: studies are not merged.")
        path = Path(os.path.relpath(str(study_files[0]) if study_files else "config.yaml"))
        workflow = Workflow(Store(RESULTS), read_study(path, overrides))
        if main:
            if not dry:
                workflow.take_over_folder()
            check_plan(workflow.plan, workflow.store, path, dry)
            workflow.drop_false_records()
            if not dry:
                write_json(workflow.plan_file, to_json(workflow.plan))
                os.environ[PLAN] = str(workflow.plan_file)
        return workflow
    except (InputError, OSError) as error:
        _refuse(error)
