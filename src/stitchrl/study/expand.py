"""Reads a study file, checks it, and expands it into a plan."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from stitchrl import limits
from stitchrl.agents.settings import Settings
from stitchrl.data import catalog
from stitchrl.data.options import DataOptions
from stitchrl.data.source import Source, collected, resolve
from stitchrl.envs.spec import Env
from stitchrl.errors import InputError, about, suggest
from stitchrl.study.document import Document
from stitchrl.study.methods import block, check_shared_keys, resolve_method
from stitchrl.study.plan import Pack, Phase, Plan, Run, Task
from stitchrl.study.schema import Reference, StudyFile, TaskEntry
from stitchrl.validation import Place, SettingError, names_of, to_json, validate


@contextmanager
def at(*place: Any) -> Iterator[None]:
    """Give a fault raised inside its place in the study."""
    try:
        yield
    except SettingError:
        raise
    except InputError as error:
        raise SettingError(place, str(error)) from None


def resolve_task(name: str, entry: TaskEntry, folders: tuple[Path, ...] = (Path(),)) -> Task:
    options = DataOptions(**{key: getattr(entry, key) for key in names_of(DataOptions)})
    data = entry.data or name
    known = None if entry.collect else catalog.look_up(data)
    if catalog.look_up(name) and (entry.collect or data != name):
        raise InputError(f"'{name}' is a known dataset, so give other data a name of its own.")

    env, usual_env, reference = None, None, entry.reference
    env_options = entry.env_options or {}
    if known:
        if known.max_episode_steps:
            env_options = {"max_episode_steps": known.max_episode_steps} | env_options
        if known.reference and not reference:
            reference = Reference(random=known.reference[0], expert=known.reference[1])
        usual_env = known.env if entry.env not in (None, known.env) else None
    if env_id := entry.env or (known and known.env):
        env = Env(env_id, env_options)
    elif env_options:
        raise InputError("'env_options' needs an 'env'.")

    source: Source | None = None
    if entry.collect and env:
        source = collected(entry.collect, env, options, folders)
    elif entry.data or known or not env:
        source = resolve(data, options, env, folders)
    return Task(source, env, reference, usual_env)


def _chain(agent: str, settings: Settings, seed: int, task: Task) -> list[Phase]:
    """Offline training, online training, or the one and then the other."""
    data = task.source.id if task.source else None

    def phase(own: Settings, data: str | None, env: Env | None, parent: str | None) -> Phase:
        deciding = {k: v for k, v in to_json(own).items() if k not in ("device", "threads")}
        return Phase(agent, own.version, deciding, seed, data, env, parent)

    online = getattr(settings, "online", None)
    if online and not task.env:
        raise InputError("online training needs an 'env' for the task.")
    if online and not online.after:
        return [phase(settings, None, task.env, None)]
    if not data and agent == "random":
        return [phase(settings, None, task.env, None)]
    if not data:
        raise InputError("offline training needs 'data' or 'collect' for the task.")
    if not online:
        return [phase(settings, data, None, None)]
    every = min(settings.snapshot_every or online.after, online.after)
    first = replace(settings, steps=online.after, snapshot_every=every, online=None)  # type: ignore[call-arg]
    offline = phase(first, data, None, None)
    return [offline, phase(settings, data, task.env, offline.id)]


def expand(study: StudyFile, tasks: dict[str, Task]) -> Plan:
    if study.baseline is not None and study.baseline not in study.methods:
        problem = f"unknown method '{study.baseline}'. {suggest(study.baseline, study.methods)}"
        raise SettingError(("baseline",), problem)

    tasks = {
        name: replace(task, source=task.source and task.source.identified())
        for name, task in tasks.items()
    }
    runs, phases = [], {}
    # For each group of phases that can share a pack: each phase's method and task.
    groups: dict[tuple[Any, ...], dict[str, tuple[str, str]]] = defaultdict(dict)
    for label in study.methods:
        for name, task in tasks.items():
            agent, settings = resolve_method(study, label, name)
            for seed in study.seeds:
                with at("methods", label), about(f"on '{name}'"):
                    chain = _chain(agent, settings, seed, task)
                runs.append(Run(label, name, seed, settings.steps, tuple(p.id for p in chain)))
                for depth, phase in enumerate(chain):
                    if phase.id not in phases:
                        phases[phase.id] = phase
                        key = (depth, phase.structure(), settings.device, settings.threads)
                        groups[key][phase.id] = label, name

    check_shared_keys(study, {phase.agent for phase in phases.values()})

    packs = {}
    for (_, _, device, threads), group in sorted(groups.items(), key=lambda item: item[0][0]):
        # Sorted, so that a pack does not depend on the order of the file.
        members = sorted(group, key=lambda phase: (phases[phase].seed, phase))
        for start in range(0, len(members), study.pack_size):
            own = tuple(members[start : start + study.pack_size])
            methods = tuple(sorted({group[phase][0] for phase in own}))
            pack = Pack(group[own[0]][1], methods, own, device, threads)
            packs[pack.id] = pack
    return Plan(
        study.name,
        tasks,
        tuple(runs),
        phases,
        packs,
        study.evaluate,
        study.interval,
        study.baseline,
    )


def _expand_content(content: Any, folders: tuple[Path, ...]) -> Plan:
    study = validate(StudyFile, content)
    if len(study.methods) * len(study.tasks) * len(study.seeds) > limits.STUDY_RUNS:
        raise SettingError((), f"it has more runs than the limit of {limits.STUDY_RUNS:,}.")
    for section in ("methods", "tasks"):
        for label in getattr(study, section):
            if not label or label != label.strip() or not label.isprintable():
                problem = "a name must be one line, with no space at either end."
                raise SettingError((section, label), problem)
    entries = study.tasks if isinstance(study.tasks, dict) else dict.fromkeys(study.tasks)
    tasks = {}
    for name, values in entries.items():
        place: Place = ("tasks", name)
        with at(*place):
            tasks[name] = resolve_task(
                name, validate(TaskEntry, block(values, place), place), folders
            )
    return expand(study, tasks)


def read_study(path: Path, overrides: Mapping[str, Any] | None = None) -> Plan:
    """Paths in the study start from the working folder, or else from the study's own."""
    with about(path):
        document = Document.read(path)
        try:
            content = {**block(document.content, ()), **(overrides or {})}
            return _expand_content(content, (Path(), path.parent))
        except SettingError as error:
            line = f"line {document.line_of(error.place)}: " if error.place else ""
            raise InputError(f"{line}{error}") from None
