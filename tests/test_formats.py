"""d3rlpy's dumps and Minari's datasets, written by those libraries themselves."""

import json
import os
import warnings
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import pytest
from logs import counts, pairs, rows, save

from stitchrl import Dataset, InputError, load_dataset
from stitchrl.data.dataset import ARRAYS
from stitchrl.pipeline.prepare import prepare
from stitchrl.pipeline.store import Store
from stitchrl.study.expand import read_study

FLAT = rows(5, rewards=[1, 2, 3, 4, 5], terminals=[4])
FLAT |= {"episode_terminals": np.array([0, 0, 1, 0, 1.0]), "discrete_action": False}


def test_d3rlpy_1_splits_on_episode_terminals_alone(cli):
    doubled = {"terminals": np.array([0, 0, 0, 1, 1.0]), "version": "1.0"}
    path = save(FLAT | doubled, "hdf5")
    assert counts(cli.json("inspect", path)) == (2, 4, 7.5)
    assert pairs(load_dataset(path)) == [(0, 1), (1, 2), (3, 4), (4, None)]


def test_d3rlpy_before_1_1_logged_each_reward_a_row_late():
    dataset = load_dataset(save(FLAT, "hdf5"))
    assert pairs(dataset) == [(0, 1), (1, 2), (3, 4)]
    assert dataset.rewards.tolist() == [2, 3, 5]
    assert dataset.terminals.tolist() == [False, False, True]


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("tupled", [False, True])
def test_d3rlpy_2(cli, discrete, tupled):
    d3rlpy = pytest.importorskip("d3rlpy")
    arrays = rows(36, timeouts=range(2, 33, 3), terminals=[35])
    if discrete:
        arrays["actions"] = np.arange(36, dtype=np.float32) % 3
    if tupled:
        arrays["observations"] = [arrays["observations"], np.ones((36, 2))]
    theirs = d3rlpy.dataset.MDPDataset(**arrays)
    with Path("dump").open("w+b") as file:
        theirs.dump(file)
    summary = cli.json("inspect", "dump")
    assert counts(summary) == (12, theirs.transition_count, 3)
    assert summary["terminals"] == 1
    assert summary["action_kind"] == ("discrete" if discrete else "continuous")
    assert summary["observation_shape"] == [3 if tupled else 1]
    assert load_dataset("dump").observations[:, 0].tolist() == list(range(36))


def test_d3rlpy_2_0_is_refused(cli):
    path = save({"num_episodes": 1, "total_size": 5, "version": "2.0"}, "hdf5")
    assert "obsolete format 2.0" in cli.refuses("inspect", path)


def make_minari(data_format="hdf5"):
    minari = pytest.importorskip("minari")
    box = gymnasium.spaces.Box
    episodes = [
        minari.data_collector.EpisodeBuffer(
            observations={
                "pos": np.ones((4, 3), np.float32),
                "goal": np.float32(10 * n + np.arange(4))[:, None],
            },
            actions=np.full((3, 1), 70, np.float32),
            rewards=[1.0, 2.0, 3.0],
            terminations=[False, n == 5, n == 0],
            truncations=[False, False, 0 < n < 11],
            infos={},
        )
        for n in range(12)
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the author, the licence and the like
        minari.create_dataset_from_buffers(
            "tests/toy-v0",
            episodes,
            observation_space=gymnasium.spaces.Dict(pos=box(0, 1, (3,)), goal=box(0, 200, (1,))),
            action_space=box(0, 100, (1,)),
            data_format=data_format,
        )
    return Path(os.environ["MINARI_DATASETS_PATH"], "tests/toy-v0/data")


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minari_keeps_each_final_observation(cli, data_format):
    folder = make_minari(data_format)
    dataset = load_dataset("minari:tests/toy-v0")
    assert pairs(dataset) == [(10 * n + t, 10 * n + t + 1) for n in range(12) for t in range(3)]
    assert dataset.observation_space.keys == ("goal", "pos")
    assert (dataset.action_space.low, dataset.action_space.high) == ((0,), (100,))
    summary = cli.json("inspect", folder.parent)
    assert (summary["terminals"], summary["timeouts"], summary["unfinished_episodes"]) == (2, 10, 1)
    assert load_dataset(folder, exclude=["pos"]).observation_space.keys == ("goal",)


def test_minari_episode_without_its_final_observation_is_named(cli):
    with h5py.File(make_minari() / "main_data.hdf5", "a") as file:
        file["episode_2/observations/pos"] = file.pop("episode_2/observations/pos")[:3]
    assert "episode 2 has 3 steps and 3 observations" in cli.refuses(
        "inspect", "minari:tests/toy-v0"
    )


def test_a_minari_dataset_that_changed_under_its_id_is_caught(cli):
    folder = make_minari()
    Path("s.yaml").write_text("name: s\ntasks: ['minari:tests/toy-v0']\nmethods: {BC: {agent: bc}}")
    plan = read_study(Path("s.yaml"))
    prepare(plan, Store(Path("results")), *plan.sources)
    cli("plan", "s.yaml", "--no-measure")
    with h5py.File(folder / "main_data.hdf5", "a") as file:
        file["episode_0/rewards"][0] = 9
    assert "its copy on this machine is not the one" in cli.refuses("plan", "s.yaml")


@pytest.mark.parametrize("with_spaces", [True, False])
def test_minari_never_imports_the_code_that_a_file_names(cli, with_spaces, tmp_path, monkeypatch):
    path = make_minari() / "metadata.json"
    Path("planted.py").write_text("open('imported', 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    metadata = json.loads(path.read_text())
    metadata["env_spec"] = gymnasium.envs.registration.EnvSpec("Toy-v0", "planted:Env").to_json()
    if not with_spaces:
        del metadata["action_space"]
    path.write_text(json.dumps(metadata))
    assert cli.run("inspect", "minari:tests/toy-v0").status == (0 if with_spaces else 2)
    assert not Path("imported").exists()


@pytest.mark.parametrize("chunks", [(5000, 7), (70_001, 17), (999, 2)])
def test_large_gzipped_arrays_read_as_h5py_reads_them(cli, chunks):
    arrays = rows(70_001, observations=np.random.default_rng(0).normal(size=(70_001, 17)))
    with h5py.File("log.hdf5", "w") as file:
        file.update({name: arrays[name] for name in ("actions", "rewards")})
        file.create_dataset(
            "observations", data=arrays["observations"], compression="gzip", chunks=chunks
        )
    np.testing.assert_array_equal(
        load_dataset("log.hdf5").observations, np.float32(arrays["observations"])
    )
    with Path("log.hdf5").open("r+b") as file:
        file.seek(-2_000_000, os.SEEK_END)
        file.write(bytes(200))
    assert "damaged" in cli.refuses("inspect", "log.hdf5")


def test_a_prepared_dataset_opens_whole_and_a_later_format_is_refused(tmp_path):
    dataset = load_dataset(rows(5, timeouts=[2], next_observations=np.ones((5, 1))))
    dataset.save(tmp_path / "prepared")
    opened = load_dataset(tmp_path / "prepared")
    for name in (*ARRAYS, "observation_space", "action_space", "notes"):
        np.testing.assert_equal(getattr(opened, name), getattr(dataset, name))
    record = tmp_path / "prepared/dataset.json"
    record.write_text(record.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(InputError, match="Upgrade stitchrl"):
        Dataset.open(tmp_path / "prepared")
