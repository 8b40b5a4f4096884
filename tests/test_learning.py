"""Each agent learns a real task. docs/results.md has the full-size runs."""

import pandas as pd
import pytest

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
    trained = stitchrl.train(data, "cql", [1, 2, 3], 3000, env="CartPole-v1", **SMALL)
    assert pd.read_csv(trained.scores)["return"].mean() > 400


@pytest.mark.parametrize(
    "settings", [{"agent": "dqn", "augment": "shift"}, {"agent": "cql", "quantiles": 4}]
)
def test_q_learning_from_random_play_on_pixels(cli, settings):
    env = "toy_envs:Lights-v0"
    cli("collect", "--policy", "random", "--env", env, "--steps", 2000, "--out", "r.h5")
    quick = {"batch_size": 16, "discount": 0.5, "critic_lr": 1e-3}
    assert final_return("r.h5", steps=150, env=env, **quick, **settings) == 10  # random play gets 5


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
