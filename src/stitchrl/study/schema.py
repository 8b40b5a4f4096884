"""The keys of a study file."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from stitchrl.data.options import DataOptions, Recipe
from stitchrl.demonstrations.schema import Demonstrations
from stitchrl.evaluate.settings import Estimation, Evaluation
from stitchrl.schema import Section, setting

Interval = Literal["t", "percentile"]
Scale = Literal["returns", "normalised"]
HOLDOUT = 0.2
RESERVED_NAMES = ("data", "runs", "jobs")  # the store's own folders under results/


@dataclass(frozen=True, kw_only=True)
class Reference(Section):
    """The returns that normalise to 0 and to 100."""

    random: float
    expert: float

    def score(self, returns: Any) -> Any:
        return 100 * (returns - self.random) / (self.expert - self.random)


@dataclass(frozen=True, kw_only=True)
class Anchors(Section):
    """The methods whose mean returns normalise to 0 and to 100."""

    random: str
    expert: str


@dataclass(frozen=True, kw_only=True)
class Published(Section):
    file: str
    source: str | None = None  # how to cite it; the file's name when unset
    decimal: Literal[".", ","] | None = None
    scale: Scale = "returns"


@dataclass(frozen=True, kw_only=True)
class WandB(Section):
    """Where in Weights & Biases to log."""

    project: str
    entity: str | None = None


@dataclass(frozen=True, kw_only=True)
class TaskEntry(DataOptions):
    data: str | None = None  # the task's own name when unset
    collect: Recipe | None = None
    env: str | None = None
    env_options: dict[str, Any] | None = None
    reference: Reference | None = None
    holdout: float | None = setting(None, ge=0, lt=1)  # HOLDOUT when unset

    def __post_init__(self) -> None:
        if self.collect and self.data:
            raise ValueError("give 'data' or 'collect', not both")
        if self.collect and self.size:
            raise ValueError("give the size as 'steps' under 'collect'")
        if self.collect and not self.env:
            raise ValueError("'collect' needs an 'env' to play in")


@dataclass(frozen=True, kw_only=True)
class Named(Section):
    name: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]{0,99}", self.name) or self.name.lower() in RESERVED_NAMES:
            raise ValueError(
                f"'name' becomes a folder, so use letters, digits, '.', '_' and '-', and not "
                f"{' or '.join(RESERVED_NAMES)}; it is '{self.name}'"
            )


@dataclass(frozen=True, kw_only=True)
class PublishedOnly(Named):
    """A study that trains nothing: other studies' tables, from their published scores."""

    published_tables_of: tuple[str, ...] = field(metadata={"min_length": 1, "max_length": 100})


@dataclass(frozen=True, kw_only=True)
class DemonstrationsOnly(Demonstrations, Named):
    """A study that trains nothing, since its problems are solved exactly."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.tabular or self.bandit):
            raise ValueError("fill in 'tabular' or 'bandit'")


@dataclass(frozen=True, kw_only=True)
class StudyFile(Named):
    seeds: tuple[int, ...] = setting((0, 1, 2), min_length=1)
    tasks: dict[str, Any] | tuple[str, ...] = field(metadata={"min_length": 1})
    methods: dict[str, Any] = field(metadata={"min_length": 1})
    train: dict[str, Any] | None = None
    evaluate: Evaluation = field(default_factory=Evaluation)
    estimate: Estimation = field(default_factory=Estimation)
    interval: Interval = "t"
    baseline: str | None = None  # for the probability of improvement
    pack_size: int = setting(12, ge=1)
    keep_snapshots: int | None = setting(None, ge=1)  # of each phase, once all are scored
    shorten: float | None = setting(None, gt=0, lt=1)  # the share of the steps to make
    local: bool | int = False  # true, or the steps to collect
    video: bool = True  # of each task's best policy
    wandb: WandB | None = None
    normalise: Anchors | None = None
    published: Published | None = None
    tables: dict[str, Any] | None = None
    figures: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.local, bool) and not 100 <= self.local <= 10**8:
            raise ValueError("'local' is true, false, or from 100 to 100,000,000 steps to collect")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("'seeds' holds a seed twice, which would count one run as two")
