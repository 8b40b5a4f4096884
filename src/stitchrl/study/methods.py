"""A method's settings for a task, gathered from `train`, `like` and `per_task`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from stitchrl.agents import AGENTS
from stitchrl.agents.settings import Settings
from stitchrl.errors import suggest
from stitchrl.evaluate.settings import Evaluation
from stitchrl.study.inherit import block, lineage, merge
from stitchrl.study.schema import StudyFile
from stitchrl.validation import Place, SettingError, names_of, validate

METHOD_KEYS = ("agent", "like", "per_task", "evaluate")
Layer = tuple[Place, Mapping[str, Any]]  # settings, and where the file gives them


def _layers(study: StudyFile, label: str, task: str) -> Iterator[Layer]:
    for name in lineage(study.methods, "methods", label):
        place: Place = ("methods", name)
        entry = dict(block(study.methods[name], place))
        entry.pop("like", None)
        per_task = block(entry.pop("per_task", None), (*place, "per_task"))
        for other in per_task:
            if other not in study.tasks:
                problem = f"unknown task '{other}'. {suggest(other, study.tasks)}"
                raise SettingError((*place, "per_task", other), problem)
        yield place, entry
        place = (*place, "per_task", task)
        yield place, block(per_task.get(task), place)


def spelt_out(settings: Mapping[str, Any]) -> dict[str, Any]:
    """`online: true`, `augment: shift` and `ssl: false` as the blocks that they stand for."""
    full = dict(settings)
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
    known = sorted(
        {name for agent in agents if agent in AGENTS for name in names_of(AGENTS[agent])}
    )
    for key in study.train or {}:
        if key not in known:
            longer = [f"'{name}'" for name in known if name.endswith(f"_{key}")]
            hint = f"Did you mean {' or '.join(longer)}?" if longer else suggest(key, known)
            raise SettingError(("train", key), f"unknown key '{key}' for these agents. {hint}")


def resolve_method(study: StudyFile, label: str, task: str) -> tuple[str, Settings, Evaluation]:
    layers = list(_layers(study, label, task))

    def source_of(key: str) -> Place:
        return next((place for place, own in reversed(layers) if key in own), ("methods", label))

    values: dict[str, Any] = {}
    for _, own in layers:
        values = merge(values, spelt_out(own))
    agent = values.pop("agent", None)
    if agent is None:
        for key in values:
            if (hint := suggest(key, METHOD_KEYS)).startswith("Did you mean"):
                raise SettingError((*source_of(key), key), f"unknown key '{key}'. {hint}")
        raise SettingError(("methods", label), f"'agent' is missing. {suggest('', AGENTS)}")
    if not isinstance(agent, str) or agent not in AGENTS:
        problem = f"unknown agent '{agent}'. {suggest(agent, AGENTS)}"
        raise SettingError((*source_of("agent"), "agent"), problem)

    place = (*source_of("evaluate"), "evaluate")
    own_evaluation = block(values.pop("evaluate", None), place)
    evaluation = validate(Evaluation, merge(vars(study.evaluate), own_evaluation), place)

    own_keys = names_of(AGENTS[agent])
    shared = {key: value for key, value in (study.train or {}).items() if key in own_keys}
    layers.insert(0, (("train",), shared))
    try:
        settings = validate(AGENTS[agent], merge(spelt_out(shared), values), also=METHOD_KEYS)
    except SettingError as error:
        origin = source_of(error.place[0]) if error.place else ("methods", label)
        raise SettingError((*origin, *error.place), error.problem) from None
    if agent == "random":  # no setting changes it, so none is part of its identity
        return agent, AGENTS[agent](device="cpu"), evaluation
    every = min(settings.snapshot_every or -(-settings.steps // 10), settings.steps)
    return agent, replace(settings, snapshot_every=every), evaluation
