"""A method's settings for a task, gathered from `train`, `like` and `per_task`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from stitchrl import limits
from stitchrl.agents import AGENTS, PREPARATIONS, settings_class
from stitchrl.agents.settings.base import Settings
from stitchrl.errors import InputError, suggest
from stitchrl.evaluate.settings import Evaluation
from stitchrl.study.inherit import block, lineage, matches, merge
from stitchrl.study.schema import StudyFile
from stitchrl.study.sweeps import Path, Variant, swept, variants_of, with_value
from stitchrl.validation import Place, SettingError, names_of, validate

METHOD_KEYS = ("agent", "like", "per_task", "evaluate")
Layer = tuple[Place, Mapping[str, Any]]  # settings, and where the file gives them


def _names(study: StudyFile, key: str, task: str) -> bool:
    return key == task if key in study.tasks else matches(key, task)


def _layers(study: StudyFile, label: str, task: str | None) -> Iterator[Layer]:
    for name in lineage(study.methods, "methods", label):
        place: Place = ("methods", name)
        entry = dict(block(study.methods[name], place))
        entry.pop("like", None)
        per_task = block(entry.pop("per_task", None), (*place, "per_task"))
        for other in per_task:
            if not any(_names(study, other, each) for each in study.tasks):
                problem = f"unknown task '{other}'. {suggest(other, study.tasks)}"
                raise SettingError((*place, "per_task", other), problem)
        yield place, entry
        for other, own in per_task.items():
            if task is not None and _names(study, other, task):
                yield (*place, "per_task", other), block(own, (*place, "per_task", other))


def spelt_out(settings: Mapping[str, Any]) -> dict[str, Any]:
    """`online: true`, `augment: shift` and `ssl: false` as the blocks that they stand for."""
    full = dict(settings)
    for key in ("critic_norm", "compile"):
        if full.get(key) in ("none", False):
            full[key] = None
    for key in ("online", "augment", "ssl"):
        value = full.get(key)
        if value is False or value == "none":
            full[key] = None
        elif value is True:
            full[key] = {}
        elif isinstance(value, str) and key != "online":
            full[key] = {"kind": value}
    return full


def check_shared_keys(study: StudyFile, agents: Iterable[str]) -> None:
    """A key under `train` goes to the agents that have it, and one of the study's must."""
    own = (settings_class(agent) for agent in agents if agent not in PREPARATIONS)
    known = sorted({name for settings in own for name in names_of(settings)})
    for key in study.train or {}:
        if key not in known:
            longer = [f"'{name}'" for name in known if name.endswith(f"_{key}")]
            hint = f"Did you mean {' or '.join(longer)}?" if longer else suggest(key, known)
            raise SettingError(("train", key), f"unknown key '{key}' for these agents. {hint}")


def _merged(layers: Iterable[Layer]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for _, own in layers:
        values = merge(values, spelt_out(own))
    return values


def _shared(study: StudyFile, agent: Any) -> Layer:
    own_keys = []
    with suppress(InputError):  # `resolve_method` reports it, with its place
        own_keys = names_of(settings_class(agent))
    return ("train",), {key: value for key, value in (study.train or {}).items() if key in own_keys}


def _sweeps(layers: list[Layer]) -> dict[tuple[Place, Path], list[Any]]:
    """The lists of values that no later layer overrules."""

    def outcome(index: int, path: Path, value: Any) -> dict[str, Any]:
        place, own = layers[index]
        return _merged(
            [*layers[:index], (place, with_value(own, path, value)), *layers[index + 1 :]]
        )

    return {
        (place, path): values
        for index, (place, own) in enumerate(layers)
        for path, values in swept(own)
        if any(outcome(index, path, value) != outcome(index, path, None) for value in values)
    }


def list_variants(study: StudyFile) -> dict[str, Variant]:
    """Every method under its label in the report, with sweeps written out."""
    variants: dict[str, Variant] = {}
    for entry in study.methods:
        layers, place = list(_layers(study, entry, None)), ("methods", entry)
        agent = _merged(layers).get("agent")
        sweeps = {} if agent == "random" else _sweeps([_shared(study, agent), *layers])
        for variant in variants_of(entry, {path: own for (_, path), own in sweeps.items()}, place):
            if variant.label in variants:
                problem = f"a sweep also makes a method called '{variant.label}'. Rename one."
                raise SettingError(place, problem)
            variants[variant.label] = variant
        if len(variants) * len(study.tasks) * len(study.seeds) > limits.STUDY_RUNS:
            raise SettingError((), f"it has more runs than the limit of {limits.STUDY_RUNS:,}.")
    return variants


def _chosen(layers: list[Layer], variant: Variant) -> dict[str, Any]:
    """Each value takes its list's place before the layers merge, as if it had been typed there."""
    here = _sweeps(layers)
    everywhere = _sweeps([layer for layer in layers if layer[0][2:3] != ("per_task",)])
    for _, path in sorted(everywhere.keys() ^ here.keys()):
        problem = f"'{'.'.join(path)}' is swept, so it must have the same values on every task."
        raise SettingError(("methods", variant.entry, "per_task"), problem)
    chosen = []
    for place, own in layers:
        for path, _ in list(swept(own)):
            own = with_value(own, path, variant.choice[path] if (place, path) in here else None)
        chosen.append((place, own))
    return _merged(chosen)


def resolve_method(
    study: StudyFile, variant: Variant, task: str
) -> tuple[str, Settings, Evaluation]:
    label = variant.entry
    layers = list(_layers(study, label, task))

    def source_of(key: str) -> Place:
        return next((place for place, own in reversed(layers) if key in own), ("methods", label))

    values = _merged(layers)
    agent = values.get("agent")
    if agent is None:
        for key in values:
            if (hint := suggest(key, METHOD_KEYS)).startswith("Did you mean"):
                raise SettingError((*source_of(key), key), f"unknown key '{key}'. {hint}")
        raise SettingError(("methods", label), f"'agent' is missing. {suggest('', AGENTS)}")
    try:
        kind = settings_class(agent)
    except InputError as error:
        raise SettingError((*source_of("agent"), "agent"), str(error)) from None
    place = (*source_of("evaluate"), "evaluate")
    own_evaluation = block(values.get("evaluate"), place)
    evaluation = validate(Evaluation, merge(vars(study.evaluate), own_evaluation), place)

    if agent != "random":
        layers.insert(0, _shared(study, agent))
        values = _chosen(layers, variant)
    try:
        own = {key: value for key, value in values.items() if key not in ("agent", "evaluate")}
        settings = validate(kind, own, also=METHOD_KEYS)
    except SettingError as error:
        origin = source_of(error.place[0]) if error.place else ("methods", label)
        raise SettingError((*origin, *error.place), error.problem) from None
    if agent == "random":  # no setting changes it, so none is part of its identity
        return agent, kind(device="cpu"), evaluation
    if online := getattr(settings, "online", None):
        settings = replace(settings, online=online.resolved())  # type: ignore[call-arg]
    every = min(settings.snapshot_every or -(-settings.steps // 10), settings.steps)
    return agent, replace(settings, snapshot_every=every), evaluation
