"""Reads a study file, checks it, and expands it into a plan."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from stitchrl.data import catalog
from stitchrl.data.options import DataOptions
from stitchrl.data.source import Source, collected, existing, resolve
from stitchrl.demonstrations.schema import Demonstrations
from stitchrl.envs.spec import Env
from stitchrl.errors import InputError, about
from stitchrl.study.document import Document
from stitchrl.study.inherit import block
from stitchrl.study.layout import Layout, check_one_line, read_layout
from stitchrl.study.methods import check_shared_keys, list_variants, resolve_method
from stitchrl.study.phases import chain_of
from stitchrl.study.plan import Pack, Plan, Run, Task
from stitchrl.study.schema import (
    HOLDOUT,
    DemonstrationsOnly,
    PublishedOnly,
    Reference,
    StudyFile,
    TaskEntry,
)
from stitchrl.study.sweeps import Variant
from stitchrl.study.trial import localised, shortened, shortened_estimation
from stitchrl.validation import Place, SettingError, names_of, validate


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


def _holding_out(task: Task, entry: TaskEntry) -> Task:
    if task.env and entry.holdout:
        raise InputError("'holdout' is for a task without an environment, which this one has.")
    share = HOLDOUT if entry.holdout is None else entry.holdout
    if task.env or not task.source or not share:
        return task
    return replace(task, source=replace(task.source, holdout=share))


def expand(study: StudyFile, tasks: dict[str, Task], layout: Layout | None = None) -> Plan:
    tasks = {
        name: replace(task, source=task.source and task.source.identified())
        for name, task in tasks.items()
    }
    runs, phases = [], {}
    # For each group of phases that can share a pack: each phase's method and task.
    groups: dict[tuple[Any, ...], dict[str, tuple[str, str]]] = defaultdict(dict)
    for label, variant in list_variants(study).items():
        for name, task in tasks.items():
            agent, settings, evaluation = resolve_method(study, variant, task.stands_for or name)
            if study.shorten:
                settings, evaluation = shortened(settings, evaluation, study.shorten)
            structures: list[str] = []  # the same for every seed
            for seed in study.seeds:
                with at("methods", variant.entry), about(f"on '{name}'"):
                    chain = chain_of(agent, settings, seed, task)
                ids = tuple(phase.id for phase in chain)
                runs.append(Run(label, name, seed, settings.steps, ids, evaluation))
                structures = structures or [phase.structure() for phase in chain]
                for depth, phase in enumerate(chain):
                    if phase.id not in phases:
                        phases[phase.id] = phase
                        key = (depth, structures[depth], settings.device, settings.threads)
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
        (layout,) if layout else (),
        study.evaluate,
        study.interval,
        study.baseline,
        study.keep_snapshots,
        study.shorten,
        estimation=shortened_estimation(study.estimate, study.shorten or 1),
        video=study.video,
        wandb=study.wandb,
    )


def _layout(
    study: StudyFile,
    variants: Mapping[str, Variant],
    tasks: dict[str, Task],
    folders: tuple[Path, ...],
) -> Layout:
    references = {task.stands_for or name: task.reference for name, task in tasks.items()}
    layout = read_layout(study, variants, references)
    if not (published := study.published):
        return layout
    from stitchrl.report.published import read_published

    check_one_line(published.source, ("published", "source"))
    with at("published", "file"):
        path = existing(published.file, folders) or Path(published.file)
        scores = read_published(path, layout, published.decimal, published.scale == "normalised")
    return replace(
        layout,
        source=published.source or path.name,
        published=scores,
        published_scale=published.scale,
    )


def _republish(content: Any, folders: tuple[Path, ...]) -> Plan:
    study = validate(PublishedOnly, content)
    layouts: list[Layout] = []
    for index, name in enumerate(study.published_tables_of):
        with at("published_tables_of", index):
            [layout] = read_study(existing(name, folders) or Path(name), nested=True).layouts
            tables = {key: own for key, own in layout.tables.items() if own.show != "datasets"}
            if not (layout.published and tables):
                raise InputError(f"{name} needs both 'published' and 'tables'.")
            taken = {key.lower() for earlier in layouts for key in earlier.tables}
            if twice := [key for key in tables if key.lower() in taken]:
                raise InputError(f"an earlier study also has a table '{twice[0]}'. Rename one.")
        layouts.append(replace(layout, tables=tables, figures={}))
    return Plan(study.name, {}, (), {}, {}, tuple(layouts))


def _demonstrate(content: Any) -> Plan:
    study = validate(DemonstrationsOnly, content)
    own = Demonstrations(tabular=study.tabular, bandit=study.bandit)
    return Plan(study.name, {}, (), {}, {}, (), demonstrations=own)


def _expand_content(content: Any, folders: tuple[Path, ...]) -> Plan:
    study = validate(StudyFile, content)
    for section in ("methods", "tasks"):
        for label in getattr(study, section):
            check_one_line(label, (section, label))
    variants = list_variants(study)
    entries = study.tasks if isinstance(study.tasks, dict) else dict.fromkeys(study.tasks)
    tasks: dict[str, Task] = {}
    left_out, local = [], False
    for name, values in entries.items():
        place: Place = ("tasks", name)
        with at(*place):
            entry = validate(TaskEntry, block(values, place), place)
            swapped = localised(name, entry, study.local) if study.local else (name, entry)
            local |= swapped != (name, entry)
            if not swapped or (swapped[0] != name and swapped[0] in (*tasks, *entries)):
                left_out.append(name)
                continue
            task = _holding_out(resolve_task(*swapped, folders), swapped[1])
            tasks[swapped[0]] = task if swapped[0] == name else replace(task, stands_for=name)
    if not tasks:
        names = ", ".join(name for name in catalog.catalog() if name.endswith("-local"))
        raise SettingError(("local",), f"no task has a local stand-in. There are: {names}.")
    plan = expand(study, tasks, _layout(study, variants, tasks, folders))
    # A trial's results never take the place of the real ones.
    name = study.name + "-local" * local + "-shortened" * bool(study.shorten)
    return replace(plan, name=name, local=local, left_out=tuple(left_out))


def read_study(
    path: Path, overrides: Mapping[str, Any] | None = None, nested: bool = False
) -> Plan:
    """Paths in the study start from the working folder, or else from the study's own."""
    with about(path):
        document = Document.read(path)
        try:
            content = {**block(document.content, ()), **(overrides or {})}
            if content.keys() & names_of(Demonstrations) and not nested:
                return _demonstrate(content)
            republishes = "published_tables_of" in content and not nested
            return (_republish if republishes else _expand_content)(content, (Path(), path.parent))
        except SettingError as error:
            line = f"line {document.line_of(error.place)}: " if error.place else ""
            raise InputError(f"{line}{error}") from None
