"""The tables and figures that a study declares, and the published scores that it names."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from stitchrl import schema
from stitchrl.errors import suggest
from stitchrl.schema import Section
from stitchrl.study.inherit import block, lineage, matches, merge
from stitchrl.study.schema import Anchors, Reference, Scale, StudyFile
from stitchrl.study.sweeps import Variant
from stitchrl.validation import Place, SettingError, validate

# What every report writes by itself.
TAKEN = (
    "curves",
    "datasets",
    "aggregates",
    "improvement",
    "beside_published",
    "fine_tuning",
    "ranking",
    "final_raw",
    "final_normalised",
    "midpoint_raw",
    "midpoint_normalised",
)

When = Literal["final", "midpoint"]


@dataclass(frozen=True, kw_only=True)
class Exhibit(Section):
    title: str | None = None
    methods: tuple[str, ...] = schema.setting(("*",), min_length=1)
    captions: dict[str, str] | None = None  # label: what to call it here

    def introduce(self, caption: str) -> str:
        return f"{self.title.rstrip('.')}. {caption}" if self.title else caption

    def caption_of(self, label: str) -> str:
        return (self.captions or {}).get(label, label)


@dataclass(frozen=True, kw_only=True)
class DeclaredTable(Exhibit):
    show: Literal["returns", "normalised", "both", "datasets"] = "returns"
    at: tuple[When, ...] = schema.setting(("final", "midpoint"), min_length=1)


@dataclass(frozen=True, kw_only=True)
class DeclaredFigure(Exhibit):
    show: Literal["curves", "intervals", "values", "sweep"] = "curves"
    setting: str | None = None  # to plot a sweep against; the first that is swept when unset
    best: int | None = schema.setting(None, ge=1)  # by the final mean score, besides the baseline
    above_baseline: bool = False
    improvement: bool = False  # a panel with each method's chance of beating the baseline
    improvement_of: str | None = None  # or with this method's chance of beating each

    def __post_init__(self) -> None:
        if self.show != "intervals" and (self.improvement or self.improvement_of):
            raise ValueError("the probability of improvement goes with 'show: intervals'")
        if self.setting and self.show != "sweep":
            raise ValueError("'setting' goes with 'show: sweep'")


@dataclass(frozen=True)
class PublishedScore:
    method: str
    task: str
    step: int
    mean: float
    std: float | None
    version: str = ""  # of the dataset that it was measured on, and any remark on that


@dataclass(frozen=True)
class SweepPoint:
    method: str
    entry: str  # the method of the study file that it comes from
    values: dict[str, str]


@dataclass(frozen=True)
class Layout:
    """With every pattern expanded, and every published score under the study's own label."""

    methods: tuple[str, ...]
    references: dict[str, Reference | None]  # for each task, under its name in the study file
    anchors: Anchors | None
    tables: dict[str, DeclaredTable]
    figures: dict[str, DeclaredFigure]
    source: str | None = None
    published: tuple[PublishedScore, ...] = ()
    published_scale: Scale = "returns"  # to show them on. They are held as returns.
    sweeps: tuple[SweepPoint, ...] = ()


E = TypeVar("E", bound=Exhibit)


def check_label(label: str | None, labels: Collection[str], place: Place) -> None:
    if label is not None and label not in labels:
        raise SettingError(place, f"unknown method '{label}'. {suggest(label, labels)}")


def check_one_line(text: str | None, place: Place) -> None:
    if text is not None and (not text or text != text.strip() or not text.isprintable()):
        raise SettingError(place, "a name must be one line, with no space at either end.")


def _select(
    patterns: Sequence[str], labels: Mapping[str, Variant], place: Place
) -> tuple[str, ...]:
    chosen: list[str] = []
    for pattern in patterns:
        named = [label for label, variant in labels.items() if pattern in (label, variant.entry)]
        found = named or [label for label in labels if matches(pattern, label)]
        if not found:
            hint = f"{suggest(pattern, labels)} Put a label that holds a comma in quotes."
            raise SettingError(place, f"no method is called '{pattern}'. {hint}")
        chosen += found
    return tuple(dict.fromkeys(chosen))


def _swept_setting(figure: DeclaredFigure, variants: Sequence[Variant], place: Place) -> str:
    known = list(dict.fromkeys(name for variant in variants for name in variant.texts()))
    if not known:
        raise SettingError(
            place, "none of its methods sweeps a setting. Give one a list of values."
        )
    if figure.setting and figure.setting not in known:
        problem = f"'{figure.setting}' is not swept. {suggest(figure.setting, known)}"
        raise SettingError((*place, "setting"), problem)
    return figure.setting or known[0]


def _declared(
    study: StudyFile, labels: Mapping[str, Variant], section: str, kind: type[E]
) -> dict[str, E]:
    entries: Mapping[str, Any] = getattr(study, section) or {}
    exhibits: dict[str, E] = {}
    files = set(TAKEN if section == "tables" else ())
    for name in entries:
        place = (section, name)
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", name, re.ASCII) or name.lower() in files:
            problem = "it names a file, so use letters, digits, '.', '_' and '-', and no name of"
            raise SettingError(place, f"{problem} another: {', '.join(sorted(files)[:12])}.")
        files.add(name.lower())
        values: dict[str, Any] = {}
        for each in lineage(entries, section, name):
            values = merge(values, block(entries[each], (section, each)))
        values.pop("like", None)
        exhibit = validate(kind, values, place, also=("like",))
        methods = _select(exhibit.methods, labels, (*place, "methods"))
        check_one_line(exhibit.title, (*place, "title"))
        for label, caption in (exhibit.captions or {}).items():
            check_one_line(caption, (*place, "captions", label))
            check_label(label, labels, (*place, "captions", label))
        if len({exhibit.caption_of(label) for label in methods}) < len(methods):
            raise SettingError((*place, "captions"), "two methods would have the same caption.")
        if isinstance(exhibit, DeclaredFigure):
            check_label(exhibit.improvement_of, methods, (*place, "improvement_of"))
            if exhibit.show == "sweep":
                setting = _swept_setting(exhibit, [labels[label] for label in methods], place)
                exhibit = replace(exhibit, setting=setting)
        exhibits[name] = replace(exhibit, methods=methods)
    return exhibits


def read_layout(
    study: StudyFile, labels: Mapping[str, Variant], references: dict[str, Reference | None]
) -> Layout:
    check_label(study.baseline, labels, ("baseline",))
    for end in ("random", "expert") if study.normalise else ():
        check_label(getattr(study.normalise, end), labels, ("normalise", end))
    tables = _declared(study, labels, "tables", DeclaredTable)
    figures = _declared(study, labels, "figures", DeclaredFigure)
    sweeps = tuple(
        SweepPoint(label, own.entry, own.texts()) for label, own in labels.items() if own.choice
    )
    return Layout(tuple(labels), references, study.normalise, tables, figures, sweeps=sweeps)
