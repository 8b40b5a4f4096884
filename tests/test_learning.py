"""Each agent learns a real task. docs/results.md has the full-size runs."""

import runpy

import numpy as np
import pandas as pd
import pytest
from project import ROOT

import stitchrl

SMALL = {"hidden": [64, 64], "batch_size": 128, "episodes": 10, "snapshot_every": 10**6}
FAST = {"actor_lr": 1e-3, "critic_lr": 1e-3, "discount": 0.95, "tau": 0.02}


def final_return(*arguments, **settings):
    return pd.read_csv(stitchrl.train(*arguments, **SMALL | settings).scores)["return"].iloc[-1]


def test_bc_on_d3rlpys_pendulum_data(shared):
    data = shared / "data/d3rlpy/pendulum_v1.1.0.h5"
    assert final_return(data, "bc", steps=8000, env="Pendulum-v1", episodes=100) > -250


def test_discrete_bc_on_d3rlpys_cartpole_data(shared):
    data = shared / "data/d3rlpy/cartpole_v1.1.0.h5"
    assert final_return(data, "bc", steps=1000, env="CartPole-v1") > 63  # the data's mean


def test_discrete_cql_on_d3rlpys_cartpole_data(shared):
    data = shared / "data/d3rlpy/cartpole_v1.1.0.h5"
    settings = SMALL | {"snapshot_every": 1000, "episodes": 3}
    scores = pd.read_csv(
        stitchrl.train(data, "cql", [1, 2, 3], 4000, env="CartPole-v1", **settings).scores
    )
    assert scores.query("step > 1000")["return"].median() > 400  # single snapshots swing widely


@pytest.mark.parametrize(
    "settings", [{"agent": "dqn", "augment": "shift"}, {"agent": "cql", "quantiles": 4}]
)
def test_q_learning_from_random_play_on_pixels(cli, settings):
    env = "toy_envs:Lights-v0"
    cli("collect", "--policy", "random", "--env", env, "--steps", 2000, "--out", "r.h5")
    quick = {"batch_size": 16, "discount": 0.5, "critic_lr": 1e-3}
    assert final_return("r.h5", steps=150, env=env, **quick, **settings) == 10  # random play gets 5


@pytest.mark.parametrize("kind", ["curl", "spr"])
def test_self_supervision_beats_chance_on_held_out_episodes_and_does_not_collapse(kind):
    measure = runpy.run_path(ROOT / "benchmarks/representations.py")["measure"]
    (untrained, _), (hits, rank) = measure(
        stitchrl.load_dataset("hopper-medium-local", size=6000), kind, 400
    )
    assert untrained < 0.06  # chance is 1 in 64
    assert hits > 0.15
    assert rank > 5


def test_the_scripted_player_returns_the_ball_and_its_moves_can_be_read_from_the_frames():
    pytest.importorskip("ale_py")
    dataset = stitchrl.load_dataset("pong-medium-local", size=2000)
    assert (dataset.rewards < 0).sum() < 20  # random play loses about 45 points in as many steps
    assert set(dataset.actions) == set(range(6))
    settings = {"observation_scaling": "mean_image", "hidden": [64], "batch_size": 16, "lr": 3e-4}
    [path] = stitchrl.train(dataset, "bc", 1, 300, logit_penalty=0, **settings).policies.values()
    stacks = np.stack([dataset.observations[row - 3 : row + 1, 0] for row in range(3, 503)])
    agreement = (stitchrl.load_policy(path)(stacks) == dataset.actions[3:503]).mean()
    assert agreement > np.bincount(dataset.actions[3:503]).max() / 500 + 0.1


def test_online_dqn_on_pixels():
    settings = {"online": {"warmup": 50, "update_every": 2}, "batch_size": 16, "discount": 0.5}
    assert final_return(agent="dqn", steps=300, env="toy_envs:Lights-v0", **settings) == 10


@pytest.mark.parametrize(
    ("agent", "settings"), [("cql", {"action_samples": 2, "alpha": 1}), ("td3bc", {"alpha": 500})]
)
def test_from_random_play_to_swinging_up(cli, agent, settings):
    cli("collect", "--policy", "random", "--env", "Pendulum-v1", "--steps", 30000, "--out", "r.h5")
    assert cli.json("inspect", "r.h5")["return_mean"] < -1100
    assert final_return("r.h5", agent, steps=4000, env="Pendulum-v1", **FAST, **settings) > -400


def test_online_sac():
    settings = {"online": {"warmup": 500}, "temperature": 0.2, **FAST}
    assert final_return(agent="sac", steps=5000, env="Pendulum-v1", **settings) > -400
