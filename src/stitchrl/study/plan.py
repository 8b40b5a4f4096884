"""A study, expanded: runs are chains of phases, and phases train in packs."""

from collections import defaultdict
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from typing import Any

from stitchrl.agents import PREPARATIONS, settings_class
from stitchrl.agents.settings.base import Settings
from stitchrl.data.source import Source
from stitchrl.demonstrations.schema import Demonstrations
from stitchrl.envs.spec import Env
from stitchrl.evaluate import settings as evaluation_settings
from stitchrl.evaluate.settings import Estimation, Evaluation
from stitchrl.files import digest, without_unset
from stitchrl.study.layout import Layout
from stitchrl.study.schema import Interval, Reference, WandB
from stitchrl.validation import to_json, validate


@dataclass(frozen=True)
class Task:
    source: Source | None  # None for a task that is only played online
    env: Env | None
    reference: Reference | None
    usual_env: str | None = None  # the dataset's own, where `env` stands in for it
    stands_for: str | None = None  # the study's task that this local one replaces


def _shared_part(section: Any) -> Any:
    """Settings without the values that the members of a pack may differ in."""
    if not is_dataclass(section):
        return section
    values = ((each, getattr(section, each.name)) for each in fields(section))
    return {
        each.name: value is None if "per_member" in each.metadata else _shared_part(value)
        for each, value in values
    }


@dataclass(frozen=True)
class Phase:
    """All that decides a set of weights. Its hash names it in the store."""

    agent: str
    version: int
    settings: dict[str, Any]
    seed: int
    data: str | None  # the source's id
    env: Env | None  # only where it learns from one
    parent: str | None

    @cached_property
    def id(self) -> str:
        return digest(to_json(self))

    def structure(self) -> str:
        """Equal for phases that can share one stacked model."""
        shared = _shared_part(self.typed_settings())
        return digest([self.agent, shared, self.data, to_json(self.env)])

    def effort(self) -> int:
        """A rough measure of its arithmetic."""
        own = self.settings
        passes = (own.get("critics") or 1) * (1 + own.get("action_samples", 0))
        return own["steps"] * own["batch_size"] * sum(own["hidden"]) * passes

    def typed_settings(self) -> Settings:
        return validate(PREPARATIONS.get(self.agent) or settings_class(self.agent), self.settings)


@dataclass(frozen=True)
class Run:
    method: str
    task: str
    seed: int
    steps: int
    phases: tuple[str, ...]  # in order; the last one's id is the run's
    evaluation: Evaluation

    @property
    def id(self) -> str:
        return self.phases[-1]


@dataclass(frozen=True)
class Pack:
    task: str  # one of those that it serves, for its data and environment
    methods: tuple[str, ...]
    phases: tuple[str, ...]
    device: str
    threads: int | None

    @property
    def id(self) -> str:
        return digest(self.phases)

    def __str__(self) -> str:
        more = f" and {len(self.methods) - 2} more" * (len(self.methods) > 2)
        return f"{'; '.join(self.methods[:2])}{more} on {self.task}"


@dataclass(frozen=True)
class Plan:
    name: str
    tasks: dict[str, Task]
    runs: tuple[Run, ...]
    phases: dict[str, Phase]
    packs: dict[str, Pack]  # a parent's comes before its child's
    layouts: tuple[Layout, ...]  # its own or, if it has no runs, those whose scores it republishes
    evaluation: Evaluation = field(default_factory=Evaluation)
    interval: Interval = "t"
    baseline: str | None = None
    keep_snapshots: int | None = None
    shorten: float | None = None
    local: bool = False  # whether any task was swapped, resized or left out for that
    left_out: tuple[str, ...] = ()  # tasks that have no local stand-in
    demonstrations: Demonstrations | None = None  # in place of runs
    estimation: Estimation = field(default_factory=Estimation)
    video: bool = False
    wandb: WandB | None = None

    @cached_property
    def id(self) -> str:
        # Order counts here, since it is the order of the report's rows and columns.
        order = [
            *self.tasks,
            *(name for own in self.layouts for name in (*own.tables, *own.figures)),
            repr(self.demonstrations),
        ]
        return digest([to_json(self), order, evaluation_settings.VERSION])

    @cached_property
    def pack_of(self) -> dict[str, str]:
        return {phase: name for name, pack in self.packs.items() for phase in pack.phases}

    @cached_property
    def sources(self) -> dict[str, Source]:
        return {task.source.id: task.source for task in self.tasks.values() if task.source}

    def parent_packs(self, pack: str) -> list[str]:
        parents = (self.phases[phase].parent for phase in self.packs[pack].phases)
        return sorted({self.pack_of[parent] for parent in parents if parent})

    def scored_phases(self, run: Run) -> list[str]:
        return [phase for phase in run.phases if self.phases[phase].agent not in PREPARATIONS]

    @cached_property
    def _scoring_ids(self) -> dict[tuple[str, Evaluation], str]:
        return {
            (task, evaluation): digest(
                [to_json(env), without_unset(to_json(evaluation)), evaluation_settings.VERSION]
            )
            for task, evaluation in {(run.task, run.evaluation) for run in self.runs}
            if (env := self.tasks[task].env)
        }

    @cached_property
    def estimates(self) -> dict[str, str]:
        """Each estimation job's source, and the name of the scores that it gives."""
        return {
            name: digest([name, to_json(self.estimation), evaluation_settings.ESTIMATE_VERSION])
            for name, source in self.sources.items()
            if source.holdout
        }

    def estimated_phases(self, source: str) -> list[str]:
        return sorted({run.id for run in self.runs if self.phases[run.id].data == source})

    def estimate_device(self, source: str) -> str:
        """That of the runs that it judges. Random play is on the CPU wherever the others are."""
        devices = {
            self.packs[self.pack_of[phase]].device for phase in self.estimated_phases(source)
        }
        return next(device for device in ("cuda", "auto", "cpu") if device in devices)

    def scoring_of(self, run: Run) -> str | None:
        """The name of a run's scores: by rollouts, or by estimates. None if it gets neither."""
        if self.tasks[run.task].env:
            return self._scoring_ids[run.task, run.evaluation]
        return self.estimates.get(self.phases[run.id].data or "")

    @cached_property
    def scorings(self) -> dict[tuple[str, str], Run]:
        """Each evaluation job: a pack and a scoring id, with a run that is scored that way."""
        return {
            (self.pack_of[phase], self._scoring_ids[run.task, run.evaluation]): run
            for run in self.runs
            if self.tasks[run.task].env
            for phase in self.scored_phases(run)
        }

    @cached_property
    def runs_of(self) -> dict[str, list[Run]]:
        """Those that each phase is part of."""
        found = defaultdict(list)
        for run in self.runs:
            for phase in run.phases:
                found[phase].append(run)
        return found
