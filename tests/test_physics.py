"""The environments have the physics that D4RL's data was recorded in."""

import gymnasium
import numpy as np
import pytest

import stitchrl

# the rows that can be replayed, and the errors in the median and at most
REPLAYS = {
    "Hopper": (761, 1.8e-7, 1.1e-6),
    "Walker2d": (1419, 3.8e-7, 8.3e-6),
    "HalfCheetah": (2000, 5.9e-7, 6.5e-5),
}
# Stable-Baselines3's published mean and deviation, and the episodes to play here
PUBLISHED = {
    "Hopper": (2325.5, 1129.7, 30),
    "Walker2d": (3863.2, 581.0, 10),  # the deviation is one measured over 100 episodes
    "HalfCheetah": (9535.5, 100.5, 10),
}


@pytest.mark.parametrize(
    ("robot", "total"), [("Hopper", 15.264999), ("Walker2d", 22.698007), ("HalfCheetah", 14)]
)
def test_total_mass(robot, total):
    model = gymnasium.make(f"stitchrl/{robot}-v2").unwrapped.model
    assert model.body_mass.sum() == pytest.approx(total, rel=1e-7)


def test_ant_has_d4rls_observations_and_cylinders_for_capsules():
    env = gymnasium.make("stitchrl/Ant-v2")
    env.reset(seed=0)
    observation = env.step(np.ones(8))[0]
    assert observation in env.observation_space
    assert (observation[:27].all(), observation[27:].any(), len(observation)) == (True, False, 111)
    hip = 5 * np.pi * 0.08**2 * (0.2 * np.sqrt(2) + 0.08)
    assert env.unwrapped.model.body_mass[1:3] == pytest.approx([5 * 4 / 3 * np.pi * 0.25**3, hip])


@pytest.mark.parametrize("robot", REPLAYS)
def test_real_rows_replay_in_our_physics_and_not_in_todays(cli, shared, robot):
    path = shared / f"data/d4rl/{robot.lower()}_medium-v2.excerpt.hdf5"
    physics = cli.json("inspect", path, "--env", f"stitchrl/{robot}-v2")["physics"]
    rows, median, most = REPLAYS[robot]
    assert (physics["rows"], physics["matches"]) == (rows, True)
    assert physics["median_error"] < 2 * median
    assert physics["max_error"] < 2 * most
    assert "does not match the physics" in cli("inspect", path, "--env", f"{robot}-v4").out


def test_old_v0_data_still_counts_as_matching(cli, shared):
    path = shared / "data/d4rl/halfcheetah_medium.excerpt.hdf5"
    assert cli.json("inspect", path, "--env", "stitchrl/HalfCheetah-v2")["physics"]["matches"]


@pytest.mark.parametrize("robot", ["HalfCheetah", "Walker2d"])
def test_data_from_todays_physics_does_not_match_ours(cli, shared, robot):
    words = ["inspect", shared / f"data/trajectories/{robot}-v4_expert.npz", "--env"]
    assert "clip_actions" in cli.refuses(*words, f"{robot}-v4")
    for env, matches in ((f"{robot}-v4", True), (f"stitchrl/{robot}-v2", False)):
        assert cli.json(*words, env, "--set", "clip_actions=true")["physics"]["matches"] == matches


@pytest.mark.parametrize("robot", PUBLISHED)
def test_policies_from_that_time_score_what_was_published(cli, shared, robot):
    mean, deviation, episodes = PUBLISHED[robot]
    path = shared / f"data/policies/sac_{robot}-v3_actor.npz"
    score = cli.json("evaluate", path, "--env", f"stitchrl/{robot}-v2", "--episodes", episodes)
    assert score["value"] == pytest.approx(mean, abs=3.5 * deviation / np.sqrt(episodes))


def test_a_d4rl_files_behaviour_policy_collects_data_like_its_own(cli, shared):
    path = shared / "data/d4rl/halfcheetah_medium-v2.excerpt.hdf5"
    cli(
        "collect",
        "--policy",
        path,
        "--env",
        "stitchrl/HalfCheetah-v2",
        "--steps",
        8000,
        "--out",
        "r.h5",
    )
    assert np.median(stitchrl.load_dataset("r.h5").returns()) == pytest.approx(4802, abs=200)


@pytest.mark.parametrize(
    ("robot", "mean", "deviation"),
    [("halfcheetah", 4765, 355), ("hopper", 1422, 700), ("walker2d", 2850, 1094)],
)
def test_local_datasets_are_of_medium_quality(cli, robot, mean, deviation):
    summary = cli.json("inspect", f"{robot}-medium-local", "--set", "size=8000")
    assert summary["steps"] == summary["transitions"] == 8000
    assert summary["return_mean"] == pytest.approx(mean, abs=deviation)
    assert summary["physics"]["matches"]


@pytest.mark.parametrize(
    "env", ["stitchrl/Ant-v2", "CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0"]
)
def test_other_simulators_replay_their_own_rows_and_not_altered_ones(cli, env):
    cli("collect", "--policy", "random", "--env", env, "--steps", 200, "--out", "own.npz")
    arrays = dict(np.load("own.npz"))
    np.savez("altered.npz", **arrays | {"next_observations": arrays["next_observations"] + 0.01})
    for path, matches in (("own.npz", True), ("altered.npz", False)):
        assert cli.json("inspect", path, "--env", env)["physics"]["matches"] == matches
