"""Datasets into the store, and the checks that a study's data, environments and agents fit."""

import importlib
from pathlib import Path

from filelock import FileLock

from stitchrl.agents import OWN_AGENTS
from stitchrl.data.dataset import RECORD, Dataset
from stitchrl.data.load import read_source
from stitchrl.data.source import Source, fingerprint
from stitchrl.data.split import HELD_OUT, split
from stitchrl.data.summary import summarise
from stitchrl.errors import InputError, MissingExtraError, about, needs_extra
from stitchrl.evaluate.settings import check_evaluation
from stitchrl.files import read_json
from stitchrl.pipeline.store import Store
from stitchrl.progress import say
from stitchrl.spaces import ActionSpace, ObservationSpace
from stitchrl.study.plan import Plan

READ_AHEAD_BYTES = 2**29  # a larger file is read by its job alone
SMALLEST_FRAME = 36  # what the image encoder's three convolutions need


def _check_agents(
    plan: Plan, task: str, dataset: Dataset | None, observations: ObservationSpace, actions: str
) -> None:
    fitting = [name for name, own in OWN_AGENTS.items() if own.takes(actions, observations.pixels)]
    for run in {run.method: run for run in plan.runs if run.task == task}.values():
        phase = plan.phases[run.id]
        with about(f"'{run.method}' cannot run on it"):
            check_evaluation(run.evaluation, actions)
            settings = phase.typed_settings()
            if not settings.takes(actions, observations.pixels):
                has = f"{actions} actions{' and images' if observations.pixels else ''}"
                raise InputError(
                    f"it has {has}, which the agent '{phase.agent}' does not take. "
                    f"Agents that fit: {', '.join(fitting)}."
                )
            if misfit := settings.misfit(actions, observations.pixels):
                raise InputError(misfit if misfit.endswith("?") else f"{misfit}.")
            if (needed := settings.observation_size()) and observations.input_shape != needed[:1]:
                raise InputError("'{1}' is for observations of {0} numbers.".format(*needed))
            if dataset and getattr(settings, "return_range", None) and not dataset.return_range():
                raise InputError("'return_range' needs finished episodes whose returns differ.")
        if phase.agent == "random":
            continue
        if observations.pixels and min(observations.shape[1:]) < SMALLEST_FRAME:
            raise InputError(
                "frames of {}×{} are too small for the image encoder, which needs at least "
                "{size}×{size}. Enlarge them, or store them as floats to use them as plain "
                "vectors.".format(*observations.shape[1:], size=SMALLEST_FRAME)
            )


def check_task(plan: Plan, name: str, dataset: Dataset | None) -> None:
    """Whatever is known so far must fit: the data if it is at hand, the environment, the agents."""
    env, source = plan.tasks[name].env, plan.tasks[name].source
    spaces: tuple[ObservationSpace, ActionSpace] | None = None
    if dataset:
        spaces = dataset.observation_space, dataset.action_space
        if not len(dataset.transition_rows()):
            raise InputError(
                "no step has a known next observation, so there is nothing to learn from. "
                "Check the episode ends with 'stitchrl inspect'."
            )
    if env:
        from stitchrl.envs.simulator import Simulator

        simulator = Simulator(env, dataset.observation_space if dataset else None)
        if dataset:
            simulator.check_actions(dataset.action_space)
        elif source and (own := source.options.actions) and own.kind != simulator.action_space.kind:
            raise InputError(
                f"the actions of {env.id} are {simulator.action_space}, not {own.kind}. "
                "Name the environment that the data came from."
            )
        if any(not plan.phases[run.id].data for run in plan.runs if run.task == name):
            simulator.require_bounded_actions()
        simulator.try_a_step()
        spaces = spaces or (simulator.observation_space, simulator.action_space)
    if spaces:
        _check_agents(plan, name, dataset, spaces[0], spaces[1].kind)


def check_plan(plan: Plan, store: Store, study_file: Path, dry: bool) -> None:
    """Find the faults in a study that only its data shows, before any job starts.

    A study can be planned, though not run, where some of its tasks lack their simulator.
    """
    untrained = {run.task for run in plan.runs if not store.has(run.id)}
    for each in plan.sources.values():
        _check_copy_unchanged(each, store)
    unscored = {
        run.task
        for run in plan.runs
        if (scoring := plan.scoring_of(run)) and not store.has_scores([run.id], scoring)
    }
    if plan.wandb:
        with about(f"{study_file}: wandb"), needs_extra("wandb"):
            importlib.import_module("wandb")
    lacking = []
    for name in (name for name in plan.tasks if name in untrained | unscored):
        try:
            with about(f"{study_file}: tasks.{name}"):
                check_task(plan, name, at_hand(plan.tasks[name].source, store))
        except MissingExtraError as error:
            lacking.append(error)
            if not dry or len(lacking) == len(plan.tasks):
                raise lacking[0] from None
    if lacking:
        say(f"note: it cannot run here yet. {lacking[0]}")
    if any(pack.device == "cuda" for pack in plan.packs.values()) and untrained:
        from stitchrl.training.device import check_device

        with about(study_file):
            check_device("cuda")


def at_hand(source: Source | None, store: Store) -> Dataset | None:
    if source and (store.data(source.id) / RECORD).exists():
        return Dataset.open(store.data(source.id))
    if source and source.kind == "file" and _is_small(Path(source.location)):
        return read_source(source)
    return None


def _is_small(path: Path) -> bool:
    files = [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]
    # Atari's files, gzipped or without a suffix, unpack to a hundred times their size.
    sizes = (file.stat().st_size * (100 if file.suffix in (".gz", "") else 1) for file in files)
    return sum(sizes) < READ_AHEAD_BYTES


def _copy_fingerprint(source: Source) -> str | None:
    if source.kind not in ("minari", "url"):
        return None
    from stitchrl.data.fetch import local_copy

    path = local_copy(source)
    return fingerprint(path) if path and path.exists() else None


def _check_copy_unchanged(source: Source, store: Store) -> None:
    record = store.data(source.id) / RECORD
    if record.exists() and _copy_fingerprint(source) not in (None, read_json(record).get("copy")):
        raise InputError(
            f"{source}: its copy on this machine is not the one that {record.parent} was prepared "
            "from. Give the copy's path as 'data', which follows its content, or restore it."
        )


def prepare(plan: Plan, store: Store, source_id: str) -> None:
    source, folder = plan.sources[source_id], store.data(source_id)
    with FileLock(store.lock(source_id)):
        stored = (folder / RECORD).exists()
        dataset = Dataset.open(folder) if stored else read_source(source)
        if not stored and source.identified() != source:
            raise InputError(f"{source}: it changed while the study ran. Start the study again.")
        whole, held_out = dataset, None
        if source.holdout and not stored:
            with about(source):
                dataset, held_out = split(whole, source.holdout)
        for name, task in plan.tasks.items():
            if task.source and task.source.id == source_id:
                with about(f"tasks.{name}"):
                    check_task(plan, name, dataset)
                    for warning in summarise(whole, task.env)["warnings"]:
                        say(f"{name}: {warning}")
        if held_out:
            held_out.save(folder / HELD_OUT)
        if not stored:
            summary = summarise(whole) if held_out else None
            dataset.save(folder, copy=_copy_fingerprint(source), summary=summary)


def check_data_unchanged(store: Store, phase: str, content_hash: str) -> None:
    """Runs that saw other data under the same name must not share a table with new ones."""
    record = store.record(phase)
    if record["data_hash"] not in (None, content_hash):
        raise InputError(
            f"{record['data_name']}: the data is not what it was when {store.phase(phase)} was "
            f"trained (hash {content_hash[:12]}, was {record['data_hash'][:12]}). Restore the "
            "data, or delete that folder to train it again."
        )
