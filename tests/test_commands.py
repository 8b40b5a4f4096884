"""`collect`, `train` and `evaluate`, and the Python functions."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from packs import interrupted_at

import stitchrl
from stitchrl.envs.simulator import collection_seed, evaluation_seed, training_seed
from stitchrl.training.loop import Loop

SMALL = ["--set", "hidden=[16,16]", "--set", "batch_size=32", "--set", "episodes=2"]
COLLECT = ["collect", "--policy", "random", "--env", "Pendulum-v1", "--steps"]


@pytest.fixture
def train(cli):
    """The start of a command, with its data made."""
    cli(*COLLECT, 600, "--out", "play.hdf5")
    return ["train", "--data", "play.hdf5", "--env", "Pendulum-v1", "--steps", 40, *SMALL]


def interrupt_at(monkeypatch, step):
    run = Loop.run

    def stop(reached):
        if reached >= step:
            monkeypatch.setattr(Loop, "run", run)
            raise InterruptedError

    monkeypatch.setattr(Loop, "run", lambda loop, report: run(loop, stop))
    return pytest.raises(InterruptedError)


@pytest.mark.parametrize("suffix", ["hdf5", "npz", "csv", "parquet"])
def test_collected_files_hold_the_same_rows(cli, suffix):
    cli(*COLLECT, 450, "--out", f"short.{suffix}")
    cli(*COLLECT, 3500, "--out", "long.hdf5")
    short, long = stitchrl.load_dataset(f"short.{suffix}"), stitchrl.load_dataset("long.hdf5")
    assert short.episode_ends.tolist() == [200, 400, 450]
    assert short.finished.tolist() == [True, True, False]
    assert not short.terminals.any()
    for name in ("observations", "actions", "rewards"):
        np.testing.assert_array_equal(getattr(short, name), getattr(long, name)[:450])
    rows = np.arange(450)
    np.testing.assert_array_equal(short.next_observations(rows), long.next_observations(rows))
    assert len(np.unique(long.observations[::200], axis=0)) == 18
    assert (long.action_space.low, long.action_space.high) == ((-2,), (2,))
    assert cli.json("inspect", f"short.{suffix}", "--env", "Pendulum-v1")["physics"]["matches"]


def test_train_writes_policies_and_scores_and_repeats_to_the_byte(cli, train):
    for out in ("a", "b"):
        cli(*train, "--agent", "sac", "--seeds", "1,2", "--out", out)
    for name in ("scores.csv", "1/policy.safetensors", "2/log.csv"):
        assert Path("a", name).read_bytes() == Path("b", name).read_bytes()
    scores = pd.read_csv("a/scores.csv")
    assert scores["step"].tolist() == list(range(4, 41, 4)) * 2
    value = cli.json("evaluate", "a/2/policy.safetensors", "--env", "Pendulum-v1", "--episodes", 2)
    assert value["value"] == pytest.approx(scores["return"].iloc[-1], rel=1e-4)
    assert "steps" not in cli(*train, "--agent", "sac", "--seeds", "2", "--out", "a").err


def test_python_and_the_command_agree(cli, train):
    cli(*train, "--agent", "td3bc", "--seeds", 3, "--set", "alpha=1", "--out", "command")
    dataset = stitchrl.load_dataset("play.hdf5")
    for data, out in (("play.hdf5", "path"), (dataset, "memory")):
        trained = stitchrl.train(
            data, "td3bc", [3], 40, out, hidden=[16, 16], batch_size=32, alpha=1
        )
        assert trained.policies[3].read_bytes() == Path("command/3/policy.safetensors").read_bytes()
    policy = stitchrl.load_policy(trained.policies[3])
    assert policy(dataset.observations[0]).shape == (1,)
    assert policy(dataset.observations[:7].astype(np.float64)).shape == (7, 1)
    with pytest.raises(stitchrl.InputError, match=r"shape \(3,\)"):
        policy(np.zeros(6))


def test_an_interrupted_pack_goes_on_when_a_seed_is_added(cli, train, monkeypatch):
    cli(*train, "--agent", "td3bc", "--seeds", "1,2", "--out", "whole")
    with interrupt_at(monkeypatch, 20):
        cli(*train, "--agent", "td3bc", "--seeds", "1,2", "--out", "cut")
    assert (
        "resuming from step 20"
        in cli(*train, "--agent", "td3bc", "--seeds", "1,2,3", "--out", "cut").err
    )
    assert Path("cut/scores.csv").read_text().startswith(Path("whole/scores.csv").read_text())


def test_changed_settings_start_afresh_and_say_why(cli, train, monkeypatch):
    with interrupt_at(monkeypatch, 20):
        cli(*train, "--agent", "bc", "--out", "out")
    assert (
        "afresh, because lr changed"
        in cli(*train, "--agent", "bc", "--set", "lr=0.1", "--out", "out").err
    )


@pytest.mark.parametrize("after", [0, 100])
def test_online_training_resumes_exactly(cli, train, after):
    """The ring has wrapped, and the checkpoint falls in the middle of an episode."""
    online = f"online={{after: {after}, warmup: 20, buffer_size: 120}}"
    words = [*train, "--steps", 450, "--agent", "sac", "--seeds", "1,2", "--set", online]
    words += ["--set", "snapshot_every=50", "--set", "hidden=[8]"]
    cli(*words, "--out", "whole")
    with interrupted_at(350):
        cli(*words, "--out", "cut")
    assert len(list(Path("cut").rglob("buffer-*"))) == 3  # of 50 steps each; older ones are gone
    assert "resuming from step 350" in cli(*words, "--out", "cut").err
    for name in ("scores.csv", "1/policy.safetensors", "2/log.csv"):
        assert Path("cut", name).read_bytes() == Path("whole", name).read_bytes()
    assert pd.read_csv("cut/2/log.csv")["episode_return"].count() == (450 - after) // 200


def test_fine_tuning_starts_as_the_offline_policy_ended(cli, train):
    online = "online={after: 20, warmup: 10}"
    cli(*train, "--agent", "td3bc", "--set", online, "--set", "snapshot_every=10", "--out", "out")
    returns = pd.read_csv("out/scores.csv").set_index("step")["return"]
    assert returns[10] != returns[20] == returns[30] != returns[40]


def test_a_number_that_is_not_finite_fails_an_online_run(cli):
    words = ["train", "--env", "toy_envs:Reach-v0", "--agent", "sac", "--steps", 40, *SMALL]
    words += ["--set", "online=true", "--set", "env_options={poison_at: 25}", "--out", "out"]
    outcome = cli.run(*words)
    assert outcome.status == 1
    assert "the environment gave a number that is not finite at step 25" in outcome.err
    assert not Path("out/0/policy.safetensors").exists()


def test_values_far_beyond_the_possible_are_warned_of(cli):
    random = np.random.default_rng(0)
    arrays = {
        "observations": random.normal(size=(200, 2)),
        "actions": random.uniform(-1, 1, (200, 1)),
    }
    np.savez("log.npz", **arrays, rewards=np.full(200, 1e-4))
    outcome = cli(
        "train", "--data", "log.npz", "--agent", "sac", "--steps", 300, *SMALL, "--out", "o"
    )
    assert "far beyond the possible 0.01" in outcome.err


def test_evaluation_repeats_from_distinct_starts_that_training_never_sees(cli, train):
    cli(*train, "--agent", "random", "--seeds", "1,2", "--out", "out")
    scores = pd.read_csv("out/scores.csv")
    assert scores["step"].tolist() == [0, 0]
    assert scores["return"].nunique() == 2
    words = ["evaluate", "out/1/policy.safetensors", "--env", "Pendulum-v1", "--episodes"]
    returns = cli.json(*words, 60)["returns"]
    assert len(set(returns)) == 60
    assert cli.json(*words, 10)["returns"] == returns[:10]
    seeds = [
        {draw(seed, n) for seed in range(9) for n in range(999)}
        for draw in (training_seed, collection_seed)
    ]
    assert max(evaluation_seed(seed, 9) for seed in range(999)) < min(seeds[0] | seeds[1])


def test_an_environment_that_ignores_its_seed_is_warned_of(cli):
    cli(
        "collect",
        "--policy",
        "random",
        "--env",
        "toy_envs:Reach-v0",
        "--steps",
        20,
        "--out",
        "r.npz",
    )
    words = ["inspect", "r.npz", "--env", "toy_envs:Reach-v0"]
    assert "under one seed" not in cli(*words).out
    assert "under one seed" in cli(*words, "--set", "env_options={seeded: false}").out


def test_a_policy_keeps_its_scaling_in_a_fresh_process():
    random = np.random.default_rng(0)
    observations = random.normal([1000, 0], [5, 1e-6], (500, 2))
    actions = (50 + 2 * (observations[:, :1] - 1000) + 1e7 * observations[:, 1:]).clip(0, 100)
    arrays = {"observations": observations, "actions": actions, "rewards": np.zeros(500)}
    dataset = stitchrl.load_dataset(arrays, actions={"low": 0, "high": 100})
    path = stitchrl.train(dataset, "bc", steps=600, hidden=[32]).policies[0]
    script = f"from stitchrl import load_policy; policy = load_policy('{path}')\n"
    script += f"print(policy({observations[:7].tolist()}).tolist())"
    found = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    np.testing.assert_allclose(found, actions[:7], atol=2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--agent", "clq"], "unknown agent 'clq'. Did you mean 'cql'?"),
        (["--agent", "cql", "--set", "alpah=1"], "no setting 'alpah'. Did you mean 'alpha'?"),
        (["--agent", "cql", "--set", "alpha=much"], "alpha: should be a valid number"),
        (["--agent", "bc", "--set", "hidden"], "write it as KEY=VALUE"),
        (["--agent", "bc", "--seeds", "1;2"], "seeds.0: should be a valid integer"),
        (
            ["--agent", "bc", "--env", "MountainCarContinuous-v0", "--set", "clip_actions=true"],
            "of shape (2,), not (3,)",
        ),
        (["--agent", "bc", "--env", "Hopper-v2"], "cannot be built"),
    ],
)
def test_train_refuses_before_any_work(cli, train, words, message):
    assert message in cli.refuses(*train, *words, "--out", "out")
    assert not Path("out").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_requested_gpu_that_is_absent_is_an_error(cli, train):
    assert "sees no GPU" in cli.refuses(
        *train, "--agent", "bc", "--set", "device=cuda", "--out", "o"
    )


def test_evaluate_refuses_what_is_no_fitting_policy(cli, train):
    torch.save({"weights": torch.zeros(3)}, "model.pt")
    cli(*train, "--agent", "bc", "--out", "out")
    for policy, env, message in [
        ("model.pt", "Pendulum-v1", "model.pt: it is not a policy"),
        ("play.hdf5", "Pendulum-v1", "it holds no policy"),
        ("absent", "Pendulum-v1", "No such file"),
        ("out/0/policy.safetensors", "CartPole-v1", "observations of shape (4,), not (3,)"),
    ]:
        assert message in cli.refuses("evaluate", policy, "--env", env)


@pytest.mark.parametrize("imports", ["stitchrl, gymnasium", "gymnasium, stitchrl"])
def test_our_environments_are_registered_in_either_order(imports):
    script = f"import {imports}; print(gymnasium.make('stitchrl/HalfCheetah-v2').reset()[0].shape)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "(17,)\n"
    assert not Path("MUJOCO_LOG.TXT").exists()
