"""How well fitted Q evaluation ranks policies, on simulated tasks treated as logs.

Six agents train on each log, and their midpoints and ends are twelve candidates. A study with
the default `estimate` ranks them with no simulator. Only then are they played in it.
"""

import argparse
import contextlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from machine import cpu_name
from scipy.stats import spearmanr

import stitchrl
from stitchrl.data import catalog
from stitchrl.data.collect import collect
from stitchrl.data.episodes import build_dataset
from stitchrl.data.options import DataOptions, Recipe
from stitchrl.envs.spec import Env
from stitchrl.evaluate.rollout import Arena
from stitchrl.evaluate.settings import Evaluation
from stitchrl.pipeline.jobs import Jobs
from stitchrl.pipeline.store import Store
from stitchrl.policy import Policy
from stitchrl.study.expand import read_study
from stitchrl.training import cpu

# Each log's environment, and its steps of the medium policy and of random play.
LOGS = {
    "pendulum": ("Pendulum-v1", 0, 100_000),
    "halfcheetah-mixed": ("stitchrl/HalfCheetah-v2", 150_000, 150_000),
    "halfcheetah": ("stitchrl/HalfCheetah-v2", 300_000, 0),
    "hopper": ("stitchrl/Hopper-v2", 300_000, 0),
    "walker2d": ("stitchrl/Walker2d-v2", 300_000, 0),
    "reacher": ("Reacher-v5", 0, 100_000),
}
ENVS = {task: env for task, (env, *_) in LOGS.items()}
STEPS = 20_000
STUDY = {
    "seeds": [0],
    "train": {"steps": STEPS, "snapshot_every": STEPS // 2, "hidden": [64, 64], "batch_size": 128}
    | {"lr": 1e-3, "actor_lr": 1e-3, "critic_lr": 1e-3},
    "methods": {name: {"agent": name} for name in ("bc", "td3bc", "iql", "awac", "sac")}
    | {"cql": {"agent": "cql", "action_samples": 2}},
}
COLUMNS = (
    "observations",
    "actions",
    "rewards",
    "terminals",
    "timeouts",
    "cuts",
    "final_observations",
)
TRUTH = Evaluation(episodes=30)


def make_log(task):
    env, *steps = LOGS[task]
    medium = catalog.look_up(f"{task.partition('-')[0]}-medium-local")
    policies = str(medium and medium.behaviour), "random"
    recipes = [Recipe(policy=each, steps=n) for each, n in zip(policies, steps, strict=True) if n]
    logs = [collect(recipe, Env(env)) for recipe in recipes]
    arrays = {name: np.concatenate([getattr(log, name) for log in logs]) for name in COLUMNS}
    return build_dataset(replace(logs[0], **arrays), DataOptions())


def train(task):
    if not Path(task, "dataset.json").exists():
        make_log(task).save(Path(task))
    study = Path(f"{task}.yaml")
    study.write_text(json.dumps(STUDY | {"name": task, "tasks": {"log": {"data": f"./{task}"}}}))
    jobs = Jobs(Store(Path("results")), read_study(study))
    for rule, names in (("prepare", jobs.plan.sources), ("train", jobs.plan.packs)):
        for name in names:
            jobs.run(rule, [name])
    return jobs


def true_return(task, policy):
    return Arena(Env(ENVS[task])).returns([policy], TRUTH).mean()


def measure(task):
    jobs = train(task)
    for source in jobs.plan.sources:
        jobs.estimate(source)
    jobs.scores()
    jobs.report()
    ranking = pd.read_csv(jobs.folder / "tables/ranking.csv").dropna(subset="policy")
    policies = list(map(stitchrl.load_policy, ranking["policy"]))
    ranking["true"] = [true_return(task, policy) for policy in policies]
    random = true_return(
        task, Policy.uniform(policies[0].observation_space, policies[0].action_space)
    )
    ranking["of_best"] = (ranking["true"] - random) / (ranking["true"].max() - random)
    print(
        ranking[["method", "step", "value", "lowest", "outside", "verdict", "true", "of_best"]]
        .round(2)
        .to_string()
    )
    print(f"The log: {ranking['logged_value'].iloc[0]:.1f}", flush=True)
    chosen = ranking[ranking["verdict"] == "recommended"]
    return [
        task,
        f"{spearmanr(ranking['value'], ranking['true']).statistic:.2f}",
        f"{spearmanr(-np.arange(len(ranking)), ranking['true']).statistic:.2f}",
        *(f"{c.method} at {c.step:,} | {1 - c.of_best:.1%}" for c in chosen.itertuples()),
        *["none", ""] * chosen.empty,
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", default=",".join(ENVS))
    parser.add_argument("--out", type=Path, default=Path("results/selection"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(options.out), cpu.threads(1):
        rows = [measure(task) for task in options.tasks.split(",")]
    print(f"\n{cpu_name()}\n")
    print(
        "| log | ρ of the estimates | ρ of the report's order | recommended | short of the best |"
    )
    print("|---|---|---|---|---|")
    for row in rows:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
