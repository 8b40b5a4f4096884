"""Real files made by others give their right values, through `inspect` and through a study."""

import json
from pathlib import Path

import pytest

from studies import run

# episodes, steps, transitions, terminals, mean return, observation shape
SAMPLES = {
    "d4rl/halfcheetah_medium-v2.excerpt.hdf5": (2, 2000, 2000, 0, 4774.75, [17]),
    "d4rl/hopper_medium-v2.excerpt.hdf5": (2, 911, 911, 2, 1438.96, [11]),
    "d4rl/walker2d_medium-v2.excerpt.hdf5": (2, 2000, 2000, 0, 3581.29, [17]),
    "d4rl/halfcheetah_medium.excerpt.hdf5": (2, 1898, 1897, 1, 3986.30, [17]),
    "d4rl/hopper_medium_replay-v1.excerpt.hdf5": (2, 49, 49, 2, 24.12, [11]),
    "d4rl/door-human-v1.excerpt.hdf5": (2, 600, 598, 0, 375.29, [39]),
    "rl_unplugged/Asterix/run_1-00000-of-00001": (2, 1693, 1693, 2, 47.50, [84, 84]),
    "minari/D4RL/door/human-v2": (25, 6729, 6729, 0, 802.81, [39]),
    "d3rlpy/pendulum_v1.1.0.h5": (500, 99500, 99000, 0, -180.48, [3]),
    "d3rlpy/cartpole_v1.1.0.h5": (1582, 99866, 99732, 1448, 63.13, [4]),
    "trajectories/HalfCheetah-v4_expert.npz": (2, 2000, 2000, 2, 4034.80, [17]),
    "trajectories/Hopper-v4_expert.npz": (2, 2000, 2000, 2, 3717.51, [11]),
    "trajectories/Walker2d-v4_expert.npz": (2, 2000, 2000, 2, 5383.31, [17]),
}
KEYS = ("episodes", "steps", "transitions", "terminals", "return_mean", "observation_shape")


def assert_right_values(summary, sample):
    expected = dict(zip(KEYS, SAMPLES[sample], strict=True))
    expected["return_mean"] = pytest.approx(expected["return_mean"], abs=0.006)
    assert {key: summary[key] for key in KEYS} == expected
    discrete = "cartpole" in sample or "Asterix" in sample
    assert summary["action_kind"] == ("discrete" if discrete else "continuous")


@pytest.mark.parametrize("sample", SAMPLES)
def test_inspect(cli, shared, sample):
    assert_right_values(cli.json("inspect", shared / "data" / sample), sample)


def test_a_minari_id(cli, shared, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(shared / "data/minari"))
    assert_right_values(
        cli.json("inspect", "minari:D4RL/door/human-v2"), "minari/D4RL/door/human-v2"
    )


def test_a_study_of_them_all(shared):
    study = {
        "estimate": {"steps": 2},
        "seeds": [1],
        "tasks": {sample: {"data": str(shared / "data" / sample)} for sample in SAMPLES},
        "methods": {"BC": {"agent": "bc", "steps": 2, "hidden": [8], "batch_size": 4}},
    }
    run(**study).report()
    page = Path("results/s/report.html").read_text()
    for sample, task in json.loads(Path("results/s/study.json").read_text())["tasks"].items():
        assert len(task["ranking"]) == 2
        assert_right_values(task["summary"], sample)
        assert f"{task['summary']['return_mean']:.6g} ±" in page
