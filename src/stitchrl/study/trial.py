"""A study made cheap to try: shortened, or on locally collected data."""

import math
from dataclasses import fields, is_dataclass, replace
from typing import Any

from stitchrl.agents.settings.base import Settings
from stitchrl.agents.settings.d3rlpy import WARM_UPS
from stitchrl.data import catalog
from stitchrl.evaluate.settings import Estimation, Evaluation
from stitchrl.study.schema import TaskEntry

FEWEST_STEPS = 10  # enough for every phase of a run to make an update


def _durations(section: Any, share: float) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    for field in fields(section):
        value = getattr(section, field.name)
        if is_dataclass(value) and not isinstance(value, type):
            changes[field.name] = replace(value, **_durations(value, share))
        elif value and "duration" in field.metadata:
            changes[field.name] = max(1, round(value * share))
    return changes


def shortened(
    settings: Settings, evaluation: Evaluation, share: float
) -> tuple[Settings, Evaluation]:
    """Every count of steps shrinks by `share`, so each schedule keeps its shape.

    So does evaluation: first to fewer snapshots, down to two, and then to fewer episodes.
    """
    episodes = evaluation.episodes * share
    if every := settings.snapshot_every:
        changes = _durations(settings, min(1, max(share, FEWEST_STEPS / settings.steps)))
        steps = changes["steps"]
        if (online := changes.get("online")) and steps < settings.steps:
            after = min(online.after, steps - 2)
            warmup = min(online.warmup, (steps - after) // 2)
            online = changes["online"] = replace(online, after=after, warmup=warmup)
        if changes.get("warmup"):
            changes["warmup"] = min(changes["warmup"], (online.after if online else steps) - 1)
        if config := getattr(settings, "config", None):
            given = (key for key in WARM_UPS if isinstance(config.get(key), int))
            changes["config"] = config | {k: config[k] * steps // settings.steps for k in given}
        changes["snapshot_every"] = min(every, math.ceil(steps / 2))
        episodes *= math.ceil(settings.steps / every) / math.ceil(steps / changes["snapshot_every"])
        settings = replace(settings, **changes)
    return settings, replace(
        evaluation, episodes=min(evaluation.episodes, math.ceil(episodes - 1e-9) or 1)
    )


def shortened_estimation(estimation: Estimation, share: float) -> Estimation:
    return replace(estimation, steps=math.ceil(estimation.steps * share))


def localised(name: str, entry: TaskEntry, local: bool | int) -> tuple[str, TaskEntry] | None:
    """The task with a download swapped for its local stand-in, or None if it has none."""
    data = entry.data or name
    known = None if entry.collect else catalog.look_up(data)
    size = entry.size if local is True else local
    if known and known.behaviour:
        return name, replace(entry, size=size)
    if not known:
        return None if data.startswith(("http://", "https://", "minari:")) else (name, entry)
    stand_in = catalog.local_stand_in(data)
    return (stand_in, replace(entry, data=stand_in, size=size)) if stand_in else None
