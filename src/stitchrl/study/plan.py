"""A study, expanded: runs are chains of phases, and phases train in packs."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from stitchrl.agents import AGENTS
from stitchrl.agents.settings import Settings
from stitchrl.data.source import Source
from stitchrl.envs.spec import Env
from stitchrl.evaluate import settings as evaluation_settings
from stitchrl.evaluate.settings import Evaluation
from stitchrl.files import digest
from stitchrl.study.schema import Interval, Reference
from stitchrl.validation import to_json, validate


@dataclass(frozen=True)
class Task:
    source: Source | None  # None for a task that is only played online
    env: Env | None
    reference: Reference | None
    usual_env: str | None = None  # the dataset's own, where `env` stands in for it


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
        numbers = [f.name for f in fields(AGENTS[self.agent]) if f.metadata.get("per_member")]
        shared = self.settings | {name: self.settings[name] is None for name in numbers}
        return digest(to_json(self) | {"settings": shared, "seed": None, "parent": None})

    def typed_settings(self) -> Settings:
        return validate(AGENTS[self.agent], self.settings)


@dataclass(frozen=True)
class Run:
    method: str
    task: str
    seed: int
    steps: int
    phases: tuple[str, ...]  # in order; the last one's id is the run's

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
        return f"{', '.join(self.methods)} on {self.task}"


@dataclass(frozen=True)
class Plan:
    name: str
    tasks: dict[str, Task]
    runs: tuple[Run, ...]
    phases: dict[str, Phase]
    packs: dict[str, Pack]  # a parent's comes before its child's
    evaluation: Evaluation
    interval: Interval
    baseline: str | None

    @cached_property
    def id(self) -> str:
        # Order counts here, since it is the order of the report's rows and columns.
        return digest([to_json(self), list(self.tasks), evaluation_settings.VERSION])

    @cached_property
    def pack_of(self) -> dict[str, str]:
        return {phase: name for name, pack in self.packs.items() for phase in pack.phases}

    @cached_property
    def sources(self) -> dict[str, Source]:
        return {task.source.id: task.source for task in self.tasks.values() if task.source}

    def parent_packs(self, pack: str) -> list[str]:
        parents = (self.phases[phase].parent for phase in self.packs[pack].phases)
        return sorted({self.pack_of[parent] for parent in parents if parent})

    def scoring_id(self, env: Env) -> str:
        return digest([to_json(env), to_json(self.evaluation), evaluation_settings.VERSION])

    @cached_property
    def scorings(self) -> dict[tuple[str, str], Env]:
        """Each evaluation job: a pack and a scoring id, with the environment to play in."""
        ids = {name: (self.scoring_id(t.env), t.env) for name, t in self.tasks.items() if t.env}
        return {
            (self.pack_of[phase], ids[run.task][0]): ids[run.task][1]
            for run in self.runs
            if run.task in ids
            for phase in run.phases
        }
