"""The evaluation of a pack, beside d3rlpy's evaluator and beside the simulator alone."""

import contextlib
import json
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
from machine import cpu_name
from peer import peer_config, quietly

from stitchrl import load_policy
from stitchrl.envs.spec import Env
from stitchrl.evaluate.rollout import Arena
from stitchrl.pipeline.evaluate import evaluate_pack
from stitchrl.pipeline.jobs import Jobs
from stitchrl.pipeline.store import Store
from stitchrl.study.expand import read_study
from stitchrl.training import cpu

ENV = "stitchrl/HalfCheetah-v2"  # all its episodes have one length
SEEDS, SNAPSHOTS, EPISODES = 3, 4, 5  # as in the default study
STUDY = {
    "name": "evaluation",
    "seeds": list(range(SEEDS)),
    "tasks": {"task": {"collect": {"steps": 1000}, "env": ENV}},
    "methods": {"SAC": {"agent": "sac", "steps": SNAPSHOTS, "snapshot_every": 1}},
    "evaluate": {"episodes": EPISODES},
}


def sides():
    Path("study.yaml").write_text(json.dumps(STUDY))
    plan, store = read_study(Path("study.yaml")), Store(Path("results"))
    Jobs(store, plan).prepare(*plan.sources)
    Jobs(store, plan).train(*plan.packs)
    env = gymnasium.make(ENV)

    def ours():
        for scores in store.root.glob("runs/*/scores"):
            shutil.rmtree(scores)
        evaluate_pack(plan, store, *next(iter(plan.scorings)))

    from stitchrl.nets.d3rlpy import d3rlpy

    algorithm = peer_config("sac", plan.phases[plan.runs[0].id].typed_settings()).create()
    algorithm.build_with_env(env)

    def theirs():
        for _ in range(SEEDS * SNAPSHOTS):
            d3rlpy.metrics.EnvironmentEvaluator(env, EPISODES)(algorithm, None)

    # A step's cost depends on the contacts, so it replays the actions of a policy's episode.
    policy = load_policy(store.snapshot(plan.runs[0].id, SNAPSHOTS))
    actions = [step.action for step in Arena(Env(ENV)).play(policy, [0])]

    def bare():
        for _ in range(SEEDS * SNAPSHOTS * EPISODES):
            env.reset(seed=0)
            for action in actions:
                env.step(action)

    return {"stitchrl": ours, "d3rlpy": theirs, "the simulator alone": bare}


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        cpu.threads(1),
        quietly(),
    ):
        works = sides()
        times = {name: [] for name in works}
        for _ in range(3):
            for name, work in works.items():
                start = time.perf_counter()
                work()
                times[name].append(time.perf_counter() - start)
    print(f"{cpu_name()}: {SEEDS} runs × {SNAPSHOTS} snapshots × {EPISODES} episodes of {ENV}\n")
    print("| | seconds | over stitchrl |\n|---|---|---|")
    for name, own in times.items():
        ratio = statistics.median(np.divide(own, times["stitchrl"]))
        print(f"| {name} | {statistics.median(own):.2f} | {ratio:.2f}× |")


if __name__ == "__main__":
    main()
