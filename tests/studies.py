"""A tiny study, and the workflow's jobs run in this process."""

import json
from pathlib import Path

import pandas as pd

from stitchrl.pipeline.jobs import Jobs
from stitchrl.pipeline.store import Store
from stitchrl.study.expand import read_study

STUDY = {
    "name": "s",
    "seeds": [1, 2],
    "tasks": {"t": {"collect": {"steps": 50}, "env": "toy_envs:Reach-v0"}},
    "train": {"steps": 10, "snapshot_every": 1, "hidden": [4], "batch_size": 4},
    "evaluate": {"episodes": 1},
    "video": False,
    "methods": {"Low": {"agent": "bc"}}
    | {m: {"like": "Low"} for m in ("High", "A 1", "A 2", "A 3")},
}


def plan_of(**keys):
    Path("s.yaml").write_text(json.dumps(STUDY | keys, indent=1))
    return read_study(Path("s.yaml"))


def run(**keys):
    """The workflow's jobs up to the scores, in this process."""
    jobs = Jobs(Store(Path("results")), plan_of(**keys))
    for rule, names in [("prepare", jobs.plan.sources), ("train", jobs.plan.packs)]:
        for name in names:
            jobs.run(rule, [name])
    for job in jobs.plan.scorings:
        jobs.run("evaluate", job)
    for source in jobs.plan.estimates:
        jobs.estimate(source)
    jobs.scores()
    return jobs


def table(name):
    return pd.read_csv(f"results/s/tables/{name}.csv")
