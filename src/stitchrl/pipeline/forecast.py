"""The time and disk that the rest of a study will take, from a short measurement here."""

import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from stitchrl.data import catalog
from stitchrl.data.dataset import ARRAYS, Dataset
from stitchrl.data.source import Source
from stitchrl.envs.simulator import Simulator
from stitchrl.errors import MissingExtraError
from stitchrl.evaluate import fqe
from stitchrl.pipeline.prepare import at_hand
from stitchrl.pipeline.store import Store
from stitchrl.pipeline.train import build_loop, threads_for
from stitchrl.spaces import ActionSpace, ObservationSpace
from stitchrl.study.plan import Pack, Phase, Plan
from stitchrl.training import cpu
from stitchrl.training.capture import prepare_updates
from stitchrl.training.device import usable_gpus

BUDGET = 15.0  # seconds of measuring. Packs beyond it are scaled from those measured
SAMPLE = 0.25  # seconds for each measurement
ROWS = 200


@dataclass
class Forecast:
    device: str
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # job by job
    disk_bytes: int = 0
    longest_job_seconds: float = 0
    unknown_tasks: list[str] = field(default_factory=list)

    def add(self, work: str, seconds: float) -> None:
        self.seconds[work] += seconds
        self.longest_job_seconds = max(self.longest_job_seconds, seconds)


@dataclass(frozen=True)
class Sizes:
    """What is known of a task before it runs."""

    sample: Dataset  # of its shapes
    rows: int
    step_seconds: float  # of its simulator
    episode_steps: float


def _seconds_each(work: Callable[[], object], finish: Callable[[], object] = int) -> float:
    work(), work(), finish()  # in pairs, since some agents alternate between two updates
    count, start = 0, time.perf_counter()
    while time.perf_counter() - start < SAMPLE:
        work(), work(), finish()
        count += 2
    return (time.perf_counter() - start) / count


def _sample(observations: ObservationSpace, actions: ActionSpace) -> Dataset:
    random, rows = np.random.default_rng(0), np.arange(ROWS)
    seen = random.integers(256, size=(ROWS, *observations.shape), dtype=np.uint8)
    seen = seen if observations.pixels else seen.astype(np.float32)
    taken = rows % actions.size
    if actions.kind == "continuous":
        actions = replace(actions, low=(-1.0,) * actions.size, high=(1.0,) * actions.size)
        taken = random.uniform(-1, 1, (ROWS, actions.size)).astype(np.float32)
    ends = np.array([ROWS // 2, ROWS])
    terminals = np.isin(rows + 1, ends)
    columns = seen, taken, random.random(ROWS, np.float32), terminals, rows + ~terminals, seen[:0]
    return Dataset(*columns, ends, ends > 0, observations, actions)


def _expected_rows(source: Source) -> int:
    known = catalog.look_up(source.location)
    return source.recipe.steps if source.recipe else known.size if known else 0


def _sizes(plan: Plan, store: Store, name: str) -> Sizes | None:
    task = plan.tasks[name]
    dataset = at_hand(task.source, store)
    rows = len(dataset) if dataset else _expected_rows(task.source) if task.source else 0
    if not task.env:
        if not dataset:
            return None
        return Sizes(_sample(dataset.observation_space, dataset.action_space), rows, 0, 0)
    try:
        simulator = Simulator(task.env, dataset.observation_space if dataset else None)
    except MissingExtraError:
        return None

    def step() -> None:
        if any(simulator.step(action)[2:]):
            simulator.reset(None)

    simulator.reset(0)
    action = np.asarray(simulator.env.action_space.sample())
    # An Atari game ends long before its limit.
    length = (
        rows / len(dataset.episode_ends) if dataset else min(simulator.step_limit or 1000, 2000)
    )
    sample = _sample(simulator.observation_space, simulator.action_space)
    return Sizes(sample, rows, _seconds_each(step), length)


def _bytes(tensors: Iterable[torch.Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors)


def _device(wanted: str) -> torch.device:
    return torch.device("cuda" if usable_gpus(wanted) else "cpu")


def _measure(pack: Pack, phases: list[Phase], sample: Dataset) -> np.ndarray:
    """For each member: the seconds of a step, and the bytes of a snapshot and of the state."""
    if online := phases[0].settings.get("online"):
        small = {"online": online | {"warmup": 1, "buffer_size": ROWS}}
        phases = [replace(phase, settings=phase.settings | small) for phase in phases]
    dataset, device = sample if phases[0].data else None, _device(pack.device)
    with (
        tempfile.TemporaryDirectory() as folder,
        cpu.threads(threads_for(pack, phases[0], dataset)),
    ):
        loop = build_loop(phases, dataset, Path(folder), device)
        learner, seconds = loop.learner, 0.0

        def steps_of_one_update() -> None:
            for _ in range(learner.stride):
                loop.step()

        if learner.settings.steps:
            prepare_updates(learner)
            seconds = _seconds_each(steps_of_one_update, learner.read_metrics)
    snapshot = _bytes(learner.agent.policy.acting_state().values()) * learner.settings.has_policy
    state = _bytes(learner.agent.state_dict().values())
    return np.array([seconds / learner.stride, snapshot, state]) / len(phases)


def _own_steps(phase: Phase) -> int:
    return phase.settings["steps"] - (phase.settings.get("online") or {}).get("after", 0)


def _snapshots(phase: Phase) -> int:
    return max(1, math.ceil(_own_steps(phase) / (phase.settings["snapshot_every"] or math.inf)))


def _add_training(found: Forecast, plan: Plan, store: Store, sizes: dict[str, Sizes]) -> None:
    alike: dict[tuple[object, ...], list[tuple[Pack, list[Phase]]]] = defaultdict(list)
    for pack in plan.packs.values():
        left = [plan.phases[phase] for phase in pack.phases if not store.has(phase)]
        if left and pack.task in sizes:
            structure = replace(left[0], data=left[0].data and "any", env=None).structure()
            alike[structure, sizes[pack.task].sample.observation_space.input_shape].append(
                (pack, left)
            )

    def effort(packs: list[tuple[Pack, list[Phase]]]) -> int:
        return sum(len(left) * left[0].effort() for _, left in packs)

    deadline = time.monotonic() + BUDGET
    measured: list[np.ndarray] = []
    for packs in sorted(alike.values(), key=effort, reverse=True):
        pack, left = packs[0]
        step_effort = left[0].effort() / max(1, left[0].settings["steps"])
        if time.monotonic() < deadline or not measured:
            costs = _measure(pack, left, sizes[pack.task].sample)
            measured.append(costs / [step_effort or 1, 1, 1])
        else:
            costs = np.median(measured, axis=0) * [step_effort, 1, 1]
        for pack, left in packs:
            kept = _snapshots(left[0])
            if plan.keep_snapshots and plan.tasks[pack.task].env:
                kept = min(kept, plan.keep_snapshots)
            found.add("train", len(left) * _own_steps(left[0]) * costs[0])
            found.disk_bytes += int(len(left) * (kept * costs[1] + costs[2]))


def _add_scoring(found: Forecast, plan: Plan, store: Store, sizes: dict[str, Sizes]) -> None:
    for (pack, scoring), run in plan.scorings.items():
        if own := sizes.get(run.task):
            left = [p for p in plan.packs[pack].phases if not store.has_scores([p], scoring)]
            episodes = run.evaluation.episodes * sum(_snapshots(plan.phases[p]) for p in left)
            found.add("evaluate", episodes * own.episode_steps * own.step_seconds)
    sizes_of = {
        task.source.id: sizes[n] for n, task in plan.tasks.items() if task.source and n in sizes
    }
    for source, own in sizes_of.items():
        if not store.data(source).exists():
            found.disk_bytes += (
                sum(getattr(own.sample, a).nbytes for a in ARRAYS) * own.rows // ROWS
            )
            if plan.sources[source].recipe:
                found.add("collect", own.rows * own.step_seconds)
        phases = plan.estimated_phases(source)
        if source in plan.estimates and not store.has_scores(phases, plan.estimates[source]):
            count = 1 + len(phases) * plan.estimation.snapshots
            actions = np.stack([own.sample.actions] * min(count, 25))
            with cpu.threads(1):
                learner = fqe.learner_for(
                    own.sample, actions, plan.estimation, _device(plan.estimate_device(source))
                )
                seconds = _seconds_each(learner.advance, learner.read_metrics)
            found.add("estimate", seconds * plan.estimation.steps * count / len(actions))


def forecast(plan: Plan, store: Store) -> Forecast:
    on_gpu = any(usable_gpus(device) for device in {pack.device for pack in plan.packs.values()})
    found = Forecast(torch.cuda.get_device_name() if on_gpu else "CPU")
    sizes = {name: own for name in plan.tasks if (own := _sizes(plan, store, name))}
    found.unknown_tasks = [name for name in plan.tasks if name not in sizes]
    with cpu.tuned_for_training():
        _add_training(found, plan, store, sizes)
        _add_scoring(found, plan, store, sizes)
    return found
