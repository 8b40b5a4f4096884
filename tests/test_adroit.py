"""Adroit, whose simulator has an environment of its own: see envs/adroit.txt."""

import importlib.util
import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from project import Project

from stitchrl.data.catalog import HANDS
from stitchrl.envs.simulator import Simulator
from stitchrl.study.expand import resolve_task
from stitchrl.study.schema import TaskEntry

INSTALLED = importlib.util.find_spec("gymnasium_robotics") is not None
needs_adroit = pytest.mark.skipif(not INSTALLED, reason="needs the 'adroit' extra")
SIZES = {
    "pen": (45, 24, 100),
    "door": (39, 28, 200),
    "hammer": (46, 26, 200),
    "relocate": (39, 30, 200),
}


@needs_adroit
@pytest.mark.parametrize("hand", HANDS)
def test_each_name_has_its_environment(hand):
    simulator = Simulator(resolve_task(f"{hand}-human-v1", TaskEntry()).env)
    found = *simulator.observation_space.shape, simulator.action_space.size, simulator.step_limit
    assert found == SIZES[hand]


@needs_adroit
def test_a_study_on_the_door_samples(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(shared / "data/minari"))
    door = {"env": "AdroitHandDoor-v1", "reference": {"random": -56.5, "expert": 2880.6}}
    study = {
        "name": "tiny",
        "seeds": [1, 2],
        "tasks": {
            "excerpt": {"data": str(shared / "data/d4rl/door-human-v1.excerpt.hdf5"), **door},
            "minari": {"data": "minari:D4RL/door/human-v2", **door},
        },
        "evaluate": {"episodes": 2},
        "methods": {"BC": {"agent": "bc", "steps": 100, "snapshot_every": 50, "hidden": [32]}},
    }
    project = Project(tmp_path / "project", study)
    project.snakemake()
    scores = pd.read_csv(project.folder / "results/tiny/scores.csv")
    assert scores["return"].nunique() == len(scores) == 8
    tasks = json.loads(project.output("study.json"))["tasks"]
    assert [task["summary"]["steps"] for task in tasks.values()] == [600, 6729]


@pytest.mark.skipif(INSTALLED, reason="needs an environment without the 'adroit' extra")
def test_without_the_extra_the_data_loads_and_a_study_is_refused(cli, shared):
    folder = Path(os.environ["D4RL_DATASET_DIR"])
    folder.mkdir()
    shutil.copy(shared / "data/d4rl/door-human-v1.excerpt.hdf5", folder / "door-human-v1.hdf5")
    assert "not checked against its environment" in cli("inspect", "door-human-v1").out
    Path("s.yaml").write_text("name: s\ntasks: [door-human-v1]\nmethods: {BC: {agent: bc}}")
    assert "needs stitchrl's 'adroit' extra" in cli.refuses("plan", "s.yaml")
