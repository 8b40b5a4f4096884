"""The training job: the members of a pack that the store lacks, trained and finished together."""

import platform
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from stitchrl import __version__
from stitchrl.agents import PREPARATIONS
from stitchrl.agents.base import Agent
from stitchrl.agents.members import Members
from stitchrl.data.dataset import Dataset
from stitchrl.errors import InputError
from stitchrl.files import digest, read_json, write_bytes, write_json
from stitchrl.pipeline.prepare import check_data_unchanged
from stitchrl.pipeline.store import FORMAT, Store
from stitchrl.pipeline.watch import watched
from stitchrl.progress import progress, say
from stitchrl.study.plan import Pack, Phase, Plan
from stitchrl.training import cpu, tensors
from stitchrl.training.device import claim_device
from stitchrl.training.learner import Learner
from stitchrl.training.loop import Loop
from stitchrl.training.mixture import Mixture
from stitchrl.training.replay import OfflineReplay
from stitchrl.training.ring import OnlineReplay
from stitchrl.validation import to_json

WIDE = 256  # narrower layers lose more to threading than they gain
RESETS = 16  # first observations for a run that has no dataset to take them from
BUFFER_FORMAT = 2  # an online checkpoint of another format is not resumed


def _interrupted(store: Store) -> Iterator[tuple[Path, dict[str, Any]]]:
    for path in sorted(store.work.glob("checkpoints/*/pack.json")):
        try:
            yield path.parent, read_json(path)
        except FileNotFoundError:  # another job has just finished it
            continue


def _groups(store: Store, pack: Pack) -> list[list[str]]:
    """Members that were interrupted together go on together, even if the pack has grown since."""
    groups, left = [], [phase for phase in pack.phases if not store.has(phase)]
    for _, record in _interrupted(store):
        members = list(record["phases"])
        unfinished = {phase for phase in members if not store.has(phase)}
        if unfinished and unfinished <= set(left) and set(members) <= set(pack.phases):
            groups.append(members)
            left = [phase for phase in left if phase not in unfinished]
    return [*groups, left] if left else groups


def _explain_fresh_start(store: Store, plan: Plan, pack: Pack, now: dict[str, Any]) -> None:
    for folder, record in _interrupted(store):
        if now in record["phases"].values() and (folder / "checkpoint.safetensors").exists():
            say(f"{pack}: starting afresh, because {folder} is of other data, runs or versions.")
        elif record["title"] == str(pack) and not set(record["phases"]) <= set(plan.phases):
            before = next(iter(record["phases"].values()))
            changed = [k for k in ("agent", "version", "data", "env") if before[k] != now[k]]
            changed += [k for k, v in now["settings"].items() if before["settings"].get(k) != v]
            say(
                f"{pack}: starting afresh, because {', '.join(changed) or 'the seeds'} changed "
                f"since the checkpoint in {folder}."
            )


def build_loop(
    phases: list[Phase], dataset: Dataset | None, folder: Path, device: torch.device
) -> Loop:
    settings, seeds = [phase.typed_settings() for phase in phases], [p.seed for p in phases]
    env, online = phases[0].env, getattr(settings[0], "online", None)
    paths = folder / "checkpoint.safetensors", [folder / phase.id for phase in phases]
    if dataset and not online:
        members = Members(settings, seeds, dataset.observation_space, dataset.action_space, device)
        return Loop(Learner(members, OfflineReplay(dataset, device), dataset), *paths)

    from stitchrl.envs.simulator import Simulator, training_seed
    from stitchrl.training.online import Interaction, Player

    assert env
    simulators = [Simulator(env, dataset.observation_space if dataset else None) for _ in seeds]
    origin = dataset or simulators[0]
    spaces = origin.observation_space, origin.action_space
    capacity = min(online.buffer_size, settings[0].steps - online.after) if online else 1
    replay = OnlineReplay(len(seeds), capacity, *spaces, device)
    sampler: OnlineReplay | Mixture = replay
    if dataset and online and online.offline_share:
        sampler = Mixture(OfflineReplay(dataset, device), replay, online.offline_share)
    learner = Learner(Members(settings, seeds, *spaces, device), sampler, dataset)
    if online and not dataset:
        starts = [simulators[0].reset(training_seed(0, episode)) for episode in range(RESETS)]
        learner.starts = np.reshape(starts, (RESETS, *spaces[0].input_shape))
    players = [Player(*pair) for pair in zip(simulators, seeds, strict=True)]
    if not online:
        return Loop(learner, *paths)
    clipped = bool(dataset and dataset.rewards_clipped)
    return Loop(learner, *paths, Interaction(players, replay, online, clipped))


def _states(store: Store, phases: list[str]) -> dict[str, torch.Tensor]:
    files = (store.phase(phase) / "state.safetensors" for phase in phases)
    return tensors.stack_states([tensors.load(file)[0] for file in files])


def _adopt_preparations(agent: Agent, store: Store, phases: list[str]) -> None:
    records = list(map(store.record, phases))
    if records[0]["parent"]:
        _adopt_preparations(agent, store, [record["parent"] for record in records])
    (agent.adopt if records[0]["agent"] == "sgi" else agent.adopt_model)(_states(store, phases))


def _inherit(loop: Loop, store: Store, parents: list[str]) -> None:
    """Take over what was prepared, or whole agents with their targets and optimisers."""
    agent, records = loop.learner.agent, list(map(store.record, parents))
    prepared = records[0]["agent"] in PREPARATIONS
    if not prepared:
        # What exists only online, such as a multiplier on α, keeps its initial value.
        agent.load_state_dict(agent.state_dict() | _states(store, parents))
        loop.learner.step = records[0]["settings"]["steps"]
    elif agent.settings.has_policy:
        _adopt_preparations(agent, store, parents)
    for log, record in zip(loop.logs, records, strict=True):
        if record["failure"] and prepared and record["failed_at"]:
            what = "pre-training" if record["agent"] == "sgi" else f"the {record['agent']} model"
            log.fail(
                0, f"{what} failed after {record['failed_at']:,} updates ({record['failure']})"
            )
        elif record["failure"]:
            log.fail(record["failed_at"], record["failure"])


def _machine(device: torch.device, phases: list[Phase]) -> dict[str, Any]:
    packages = ["torch", "numpy", *["d3rlpy"] * phases[0].agent.startswith("d3rlpy.")]
    cpu = f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()})"
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else cpu,
        "threads": torch.get_num_threads(),
        "pack_size": len(phases),
        "versions": {"stitchrl": __version__, "python": platform.python_version()}
        | {name: version(name) for name in packages},
    }


def _finish(loop: Loop, store: Store, phases: list[Phase], title: str, **facts: Any) -> None:
    for member, (phase, log) in enumerate(zip(phases, loop.logs, strict=True)):
        if store.has(phase.id):
            continue
        folder = loop.folders[member]
        state = tensors.member_state(loop.learner.agent.state_dict(), member, len(phases))
        tensors.save(folder / "state.safetensors", state, step=loop.learner.step)
        write_bytes(folder / "log.csv", log.to_csv().encode())
        for leftover in folder.rglob(".*.partial"):
            leftover.unlink()
        outcome = {
            "snapshots": sorted(int(path.stem) for path in folder.glob("snapshots/*")),
            "failed_at": log.failed_at,
            "failure": log.failure,
            "warning": log.warning,
        }
        write_json(folder / "phase.json", {"format": FORMAT, **to_json(phase), **outcome, **facts})
        shutil.rmtree(store.phase(phase.id), ignore_errors=True)  # what a partial delete left
        store.phase(phase.id).parent.mkdir(parents=True, exist_ok=True)
        folder.rename(store.phase(phase.id))
        if log.warning:
            say(f"{title}, seed {phase.seed}: warning: {log.warning}.")
        if log.failure:
            say(f"{title}, seed {phase.seed}: failed at step {log.failed_at}: {log.failure}.")


def threads_for(pack: Pack, phase: Phase, dataset: Dataset | None) -> int:
    wide = max(phase.settings["hidden"]) >= WIDE or (dataset and dataset.observation_space.pixels)
    available = torch.get_num_threads()  # under Snakemake, the job's share of --cores
    return min(available, pack.threads or (available if wide else 1))


def _train_group(
    plan: Plan, store: Store, pack: Pack, phases: list[Phase], dataset: Dataset | None
) -> None:
    if phases[0].typed_settings().version != phases[0].version:
        raise InputError(
            f"the code of {phases[0].agent} changed while the study ran. Start it again."
        )
    identities = {phase.id: to_json(phase) for phase in phases}
    data_hash = dataset.content_hash if dataset else None
    layout = [BUFFER_FORMAT] if phases[0].settings.get("online") else []
    folder = store.work / "checkpoints" / digest([list(identities), data_hash, *layout])
    with claim_device(pack.device) as device, cpu.threads(threads_for(pack, phases[0], dataset)):
        loop = build_loop(phases, dataset, folder, device)
        if loop.resume():
            say(f"{pack}: resuming from step {loop.learner.step:,}.")
        else:
            _explain_fresh_start(store, plan, pack, identities[phases[0].id])
            write_json(folder / "pack.json", {"title": str(pack), "phases": identities})
            if parents := [phase.parent for phase in phases if phase.parent]:
                _inherit(loop, store, parents)
        title = f"{pack}, {len(phases)} run{'s' * (len(phases) > 1)}"
        with (
            progress(title, loop.learner.settings.steps, "steps", loop.learner.step) as report,
            ExitStack() as stack,
        ):
            watchers = [stack.enter_context(watched(plan, store, phase.id)) for phase in phases]

            def on_progress(step: int) -> None:
                for catch_up, log in zip(watchers, loop.logs, strict=True):
                    catch_up(log.rows)
                report(step)

            loop.run(on_progress)
        facts = {
            "data_name": str(plan.tasks[pack.task].source) if dataset else None,
            "data_hash": data_hash,
            "rewards_clipped": bool(dataset and dataset.rewards_clipped),
        }
        _finish(loop, store, phases, str(pack), **facts, **_machine(device, phases))
    shutil.rmtree(folder)


def train_pack(plan: Plan, store: Store, pack: Pack, dataset: Dataset | None) -> None:
    """`dataset` is the task's, or None for a pack that learns from its environment alone."""
    with ExitStack() as locks:
        # In one order everywhere, so that two jobs with members in common cannot deadlock.
        for phase in sorted(pack.phases):
            locks.enter_context(FileLock(store.lock(phase)))
        for phase in pack.phases:
            if dataset and store.has(phase):
                check_data_unchanged(store, phase, dataset.content_hash)
        for group in _groups(store, pack):
            _train_group(plan, store, pack, [plan.phases[phase] for phase in group], dataset)
