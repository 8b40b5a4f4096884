"""One pack with no study file: `stitchrl train` and `stitchrl.train`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from stitchrl.agents import settings_class
from stitchrl.data.dataset import Dataset
from stitchrl.data.load import load_dataset, open_source
from stitchrl.data.options import DataOptions
from stitchrl.data.source import Source
from stitchrl.data.summary import summarise
from stitchrl.errors import InputError, about, suggest
from stitchrl.evaluate.settings import Evaluation
from stitchrl.files import write_bytes
from stitchrl.pipeline.gather import write_scores
from stitchrl.pipeline.prepare import check_task
from stitchrl.pipeline.store import Store
from stitchrl.progress import say
from stitchrl.study.document import nest, parse_assignments
from stitchrl.study.expand import expand, resolve_task
from stitchrl.study.plan import Plan, Run, Task
from stitchrl.study.schema import StudyFile, TaskEntry
from stitchrl.study.sweeps import swept
from stitchrl.validation import SettingError, names_of, validate

TASK_KEYS = (*names_of(DataOptions), "env_options")


@dataclass(frozen=True)
class Trained:
    policies: dict[int, Path]  # for each seed that finished
    failures: dict[int, str]
    scores: Path | None


def _task(data: Any, env: str | None, options: dict[str, Any]) -> tuple[str, Task]:
    if data is None and env is None:
        raise InputError("give the data, or an environment to train online in.")
    if data is not None and not isinstance(data, Dataset):
        location = os.fspath(data)
        task = resolve_task(
            location, validate(TaskEntry, {"data": location, "env": env, **options})
        )
        assert task.source
        named = task.source.kind in ("known", "collected", "minari")
        return location if named else Path(str(task.source)).name, task
    if misplaced := options.keys() - {"env_options"}:
        raise InputError(f"{', '.join(misplaced)}: there is no file to read. Use load_dataset.")
    task = Task(None, None, None)
    if env:
        task = resolve_task(env, validate(TaskEntry, {"env": env, **options}))
    if data is None:
        return str(env), task
    return "data", replace(task, source=Source("memory", "data", DataOptions(), data.content_hash))


def _plan(
    data: Any, agent: str, seeds: Sequence[Any], env: str | None, settings: dict[str, Any]
) -> Plan:
    known = [*names_of(settings_class(agent)), *TASK_KEYS, "evaluate", "episodes"]
    for key in settings:
        if key not in known:
            raise InputError(f"{agent} has no setting '{key}'. {suggest(key, known)}")
    for path, _ in swept({key: own for key, own in settings.items() if key not in TASK_KEYS}):
        raise InputError(f"{'.'.join(path)}: give one value. A sweep over several needs a study.")
    name, task = _task(data, env, {key: settings.pop(key) for key in TASK_KEYS if key in settings})
    evaluation = validate(Evaluation, settings.pop("evaluate", {}), ("evaluate",))
    if "episodes" in settings:
        evaluation = validate(Evaluation, vars(evaluation) | {"episodes": settings.pop("episodes")})
    content = {"name": "train", "seeds": seeds, "tasks": [name], "evaluate": evaluation}
    content |= {"methods": {agent: {"agent": agent, **settings}}, "pack_size": max(1, len(seeds))}
    try:
        return expand(validate(StudyFile, content), {name: task})
    except SettingError as error:  # there is no file, so the place within one would mislead
        place = error.place[2:] if error.place[:1] == ("methods",) else error.place
        raise SettingError(place, error.problem) from None


def _publish(store: Store, run: Run, folder: Path) -> str | None:
    """Copy out a run's last policy and its log. Returns why it failed, if it did."""
    record, phase = store.record(run.id), store.phase(run.id)
    write_bytes(folder / "log.csv", (phase / "log.csv").read_bytes())
    write_bytes(folder / "run.json", (phase / "phase.json").read_bytes())
    if record["failure"]:
        (folder / "policy.safetensors").unlink(missing_ok=True)  # an earlier command's
        return f"{record['failure']} at step {record['failed_at']}; earlier snapshots: {phase}"
    write_bytes(folder / "policy.safetensors", store.snapshot(run.id, run.steps).read_bytes())
    return None


def train(
    data: str | os.PathLike[str] | Mapping[str, Any] | Dataset | None = None,
    agent: str = "bc",
    seeds: int | str | Sequence[int] = (0,),
    steps: int | None = None,
    out: str | os.PathLike[str] = "trained",
    env: str | None = None,
    set: Mapping[str, Any] | Sequence[str] = (),
    **settings: Any,
) -> Trained:
    """Train one pack, and write `out/<seed>/policy.safetensors`. The same call again resumes.

    Settings come as keywords, or in `set` as a dict or as `KEY=VALUE` strings. Where there is
    an environment, the snapshots are scored in it and `out/scores.csv` is written.
    """
    set = [set] if isinstance(set, str) else set
    settings |= nest(set) if isinstance(set, Mapping) else parse_assignments(set)
    if hasattr(data, "keys"):
        options = {key: settings.pop(key) for key in names_of(DataOptions) if key in settings}
        data = load_dataset(cast(Mapping[str, Any], data), env, **options)
    if steps is not None:
        settings["steps"] = steps
    listed = seeds.split(",") if isinstance(seeds, str) else np.ravel(seeds).tolist()
    plan = _plan(data, agent, listed, env, settings)
    [(name, task)] = plan.tasks.items()
    dataset = data if isinstance(data, Dataset) else None
    if task.source and not dataset:
        dataset = open_source(task.source)
    with about(name):
        check_task(plan, name, dataset)
        for warning in summarise(dataset, task.env)["warnings"] if dataset else ():
            say(f"{name}: {warning}")

    from stitchrl.pipeline.evaluate import evaluate_pack
    from stitchrl.pipeline.train import train_pack

    folder = Path(out)
    store = Store(folder / "store")
    for pack in plan.packs.values():
        train_pack(plan, store, pack, dataset if plan.phases[pack.phases[0]].data else None)
    outcomes = {run.seed: _publish(store, run, folder / str(run.seed)) for run in plan.runs}
    if task.env:
        for job in plan.scorings:
            evaluate_pack(plan, store, *job)
        write_scores(plan, store, folder / "scores.csv")
    elif any(store.root.glob("runs/*/scores")):  # an earlier command's, of other policies
        (folder / "scores.csv").unlink(missing_ok=True)
    return Trained(
        {
            seed: folder / str(seed) / "policy.safetensors"
            for seed, why in outcomes.items()
            if not why
        },
        {seed: why for seed, why in outcomes.items() if why},
        folder / "scores.csv" if task.env else None,
    )
