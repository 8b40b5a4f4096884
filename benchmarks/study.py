"""The default study, by Snakemake and by a script of d3rlpy and rliable, both on all cores.

Both start from the prepared data, and end with scores, intervals and figures. The script runs its
runs in a pool of processes. Afterwards come the times of commands that should feel instant.
"""

import argparse
import contextlib
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from machine import cpu_name
from peer import peer_config, quietly

import stitchrl
from stitchrl.pipeline.scaffold import init
from stitchrl.pipeline.store import RESULTS, Store
from stitchrl.report.statistics import aggregate
from stitchrl.study.expand import read_study

ROOT, BIN = Path(__file__).resolve().parents[1], Path(sys.executable).parent
SNAKEMAKE = [BIN / "snakemake", "--cores", "all"]


def seconds_of(*words):
    start = time.perf_counter()
    subprocess.run(words, check=True, capture_output=True)
    return time.perf_counter() - start


def peer_run(job):
    """The mean return at each snapshot."""
    plan, run = job
    with quietly():
        from stitchrl.nets.d3rlpy import d3rlpy  # isort: skip
        import gymnasium
        import torch

        torch.set_num_threads(1)
        d3rlpy.seed(run.seed)
        phase, task = plan.phases[run.id], plan.tasks[run.task]
        settings, env = phase.typed_settings(), gymnasium.make(task.env.id, **task.env.options)
        env.reset(seed=run.seed)
        evaluator = d3rlpy.metrics.EnvironmentEvaluator(env, run.evaluation.episodes)
        if phase.agent == "random":
            algorithm = d3rlpy.algos.RandomPolicyConfig().create()
            algorithm.build_with_env(env)
            return [evaluator(algorithm, None)]
        data = stitchrl.load_dataset(Store(RESULTS).data(phase.data))
        timeouts = np.isin(np.arange(len(data)) + 1, data.episode_ends) & ~data.terminals
        arrays = data.observations, data.actions, data.rewards, data.terminals, timeouts
        rates = {"lr": "learning_rate", "temperature_lr": "temp_learning_rate"}
        rates |= {f"{part}_lr": f"{part}_learning_rate" for part in ("actor", "critic")}
        given = {
            theirs: phase.settings[ours] for ours, theirs in rates.items() if ours in phase.settings
        }
        scaler = d3rlpy.preprocessing.StandardObservationScaler()
        epochs = (
            peer_config(phase.agent, settings, observation_scaler=scaler, **given)
            .create()
            .fit(
                d3rlpy.dataset.MDPDataset(*map(np.array, arrays)),
                n_steps=settings.steps,
                n_steps_per_epoch=settings.snapshot_every,
                evaluators={"return": evaluator},
                experiment_name=run.id,
                show_progress=False,
            )
        )
    return [metrics["return"] for _, metrics in epochs]


def peer_study(plan):
    """Its seconds, and each method's final normalised scores."""
    start = time.perf_counter()
    from matplotlib import pyplot
    from rliable import library, metrics, plot_utils

    runs = sorted(plan.runs, key=lambda run: -plan.phases[run.id].effort())
    with multiprocessing.get_context("spawn").Pool(os.cpu_count()) as pool:
        curves = dict(zip(runs, pool.map(peer_run, [(plan, r) for r in runs], 1), strict=True))
    scores = {}
    for run in plan.runs:
        score = plan.tasks[run.task].reference.score(curves[run][-1])
        scores.setdefault(run.method, {}).setdefault(run.task, []).append(score)
        pyplot.plot(curves[run])
    pyplot.savefig("curves.png")
    scores = {method: np.transpose(list(own.values())) for method, own in scores.items()}
    summaries = metrics.aggregate_median, metrics.aggregate_iqm, metrics.aggregate_mean
    found = library.get_interval_estimates(
        scores, lambda own: np.array([f(own) for f in summaries])
    )
    plot_utils.plot_interval_estimates(*found, ["Median", "IQM", "Mean"])[0].savefig(
        "intervals.png"
    )
    return time.perf_counter() - start, {method: own[2] for method, own in found[0].items()}


def instant():
    samples = np.random.default_rng(0).normal(size=(60, 9, 3))
    start = time.perf_counter()
    for method in samples:
        aggregate(list(method))
    seconds = time.perf_counter() - start
    print(f"| statistics of 60 methods on 9 tasks, 50,000 resamples | {seconds:.2f} |")
    for name, words in (
        ("stitchrl --help", [BIN / "stitchrl", "--help"]),
        ("snakemake, with nothing to do", SNAKEMAKE),
    ):
        print(f"| {name} | {statistics.median(seconds_of(*words) for _ in range(5)):.2f} |")


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--study", type=Path, default=ROOT / "config.yaml")
    parser.add_argument("--alone", action="store_true", help="leave d3rlpy out")
    options = parser.parse_args(words)
    study = options.study.resolve()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copy(study, init(Path(), None, None, {}))
        plan = read_study(Path("config.yaml"))
        data = seconds_of(*SNAKEMAKE, "--until", "collect", "prepare")
        print(
            f"{cpu_name()}\n\n| work | seconds |\n|---|---|\n| the data | {data:.0f} |", flush=True
        )
        ours = seconds_of(*SNAKEMAKE)
        print(f"| the study | {ours:.0f} |")
        instant()
        print(flush=True)
        print((RESULTS / plan.name / "tables/aggregates.md").read_text(), flush=True)
        if not options.alone:
            theirs, means = peer_study(plan)
            print(f"With d3rlpy and rliable: {theirs:.0f} s, {theirs / ours:.2f}× as long.")
            print("Its means:", ", ".join(f"{method} {mean:.1f}" for method, mean in means.items()))


if __name__ == "__main__":
    main()
