"""Frames: their order and stacks, the Atari formats, and Dopamine's preprocessing."""

import gzip
import io
import os
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from logs import counts, rows, save, warned
from packs import make_learner
from PIL import Image

import stitchrl
from stitchrl import load_dataset
from stitchrl.envs.simulator import Simulator
from stitchrl.envs.spec import Env
from stitchrl.spaces import ObservationSpace
from stitchrl.training.replay import OfflineReplay

ASTERIX = "data/rl_unplugged/Asterix/run_1-00000-of-00001"


def flat_frames(values):
    return np.tile(np.uint8(values)[:, None, None], (1, 84, 84))


def stacks(dataset):
    """The stacks before and after each transition, by each frame's first pixel."""
    count = len(dataset.transition_rows())
    batch = OfflineReplay(dataset, torch.device("cpu")).sample(torch.arange(count)[None])
    assert batch.observations.dtype == torch.uint8
    return [each[0, :, :, 0, 0].tolist() for each in (batch.observations, batch.next_observations)]


def test_channel_order_does_not_matter_and_pixels_are_scaled_once():
    frames = np.random.default_rng(0).integers(256, size=(4, 84, 84, 3), dtype=np.uint8)
    for stored in (frames, frames.transpose(0, 3, 1, 2)):
        dataset = load_dataset(rows(4, observations=stored, terminals=[3]))
        learner = make_learner("bc", dataset, [0])
        seen = learner.agent.policy.scale(learner.replay.sample(torch.arange(4)[None]).observations)
        np.testing.assert_allclose(seen[0], frames.transpose(0, 3, 1, 2) / 255, rtol=1e-6)


def test_a_frame_too_small_for_the_encoder_is_refused(cli):
    path = save(rows(4, observations=np.zeros((4, 35, 84), np.uint8)), "npz")
    assert "at least 36×36" in cli.refuses("train", "--data", path, "--agent", "bc", "--out", "o")


def test_stacks_never_cross_an_episodes_start():
    arrays = rows(5, observations=flat_frames([1, 2, 3, 7, 8]), timeouts=[2])
    now, after = stacks(load_dataset(arrays, frame_stack=4))
    assert now == [[0, 0, 0, 1], [0, 0, 1, 2], [0, 0, 0, 7]]
    assert after == [[0, 0, 1, 2], [0, 1, 2, 3], [0, 0, 7, 8]]


def test_stacks_break_at_an_unmarked_reset():
    frames, successors = flat_frames([1, 2, 7, 8]), flat_frames([2, 3, 8, 9])
    now, after = stacks(
        load_dataset(rows(4, observations=frames, next_observations=successors), frame_stack=2)
    )
    assert now == [[0, 1], [1, 2], [0, 7], [7, 8]]
    assert after == [[1, 2], [2, 3], [7, 8], [8, 9]]


def test_a_simulator_stacks_as_the_sampler_does():
    simulator = Simulator(Env("toy_envs:Lights-v0"), ObservationSpace((3, 36, 36), True, stack=4))
    for seed in (0, 1):
        first = simulator.reset(seed)
        assert not first[:9].any()
        assert first[9:].any()
        second = simulator.step(np.array(0))[0]
        np.testing.assert_array_equal(second, np.concatenate([first[3:], simulator.latest]))


def test_bc_learns_from_pixels(cli):
    cli(
        "collect",
        "--policy",
        "random",
        "--env",
        "toy_envs:Lights-v0",
        "--steps",
        100,
        "--out",
        "r.npz",
    )
    arrays = dict(np.load("r.npz"))
    arrays["actions"] = np.where(arrays["rewards"] == 1, arrays["actions"], 1 - arrays["actions"])
    settings = {"hidden": [16], "batch_size": 16, "frame_stack": 2}
    policy = stitchrl.train(save(arrays, "npz"), "bc", steps=60, **settings).policies[0]
    assert cli.json("evaluate", policy, "--env", "toy_envs:Lights-v0")["value"] == 10  # chance: 5


# A slice starts and ends in mid-game. Padding follows each terminal, and the last row is stale.
REPLAY = {
    "observation": flat_frames([1, 2, 0, 0, 0, 3, 4, 5, 0, 0, 0, 6, 7, 99]),
    "action": np.int32([1, 2, 0, 0, 0, 3, 0, 1, 0, 0, 0, 2, 3, 0]),
    "reward": np.float32([0, 1, 0, 0, 0, 1, 1, 1, 0, 0, 0, -1, 0, 1]),
    "terminal": np.uint8([0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0]),
}


def save_gzipped(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    with gzip.open(path, "wb") as file:
        np.save(file, array)


def save_replay(pattern):
    for field, array in REPLAY.items():
        save_gzipped(Path(os.environ["D4RL_DATASET_DIR"], pattern.format(field)), array)
    return Path(os.environ["D4RL_DATASET_DIR"], pattern.format("observation"))


def varint(value):
    return bytes([value & 127 | 128]) + varint(value >> 7) if value > 127 else bytes([value])


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def png(frame):
    stream = io.BytesIO()
    Image.fromarray(frame).save(stream, "png")
    return stream.getvalue()


def shard():
    """The episodes of REPLAY as RL Unplugged stores them, the last with its padding."""
    records = b""
    for span in (slice(0, 2), slice(5, 8), slice(8, 13)):
        own = {name: array[span] for name, array in REPLAY.items()}
        features = {
            b"discounts": field(2, field(1, np.float32(1 - own["terminal"]).tobytes())),
            b"actions": field(3, field(1, b"".join(map(varint, own["action"].tolist())))),
            b"observations": field(1, b"".join(field(1, png(each)) for each in own["observation"])),
            b"clipped_rewards": field(2, field(1, own["reward"].tobytes())),
        }
        entries = (field(1, field(1, name) + field(2, value)) for name, value in features.items())
        example = field(1, b"".join(entries))
        records += struct.pack("<QI", len(example), 0) + example + bytes(4)
    return gzip.compress(records)


@pytest.mark.parametrize("layout", ["dqn replay", "d4rl-atari", "rl unplugged"])
def test_the_thesis_slice_by_name_and_by_path(cli, layout):
    if layout == "dqn replay":
        path = save_replay("Pong/1/replay_logs/$store$_{}_ckpt.10.gz")
    elif layout == "d4rl-atari":
        path = save_replay("Pong/1/10/{}.gz").parent
    else:
        path = Path(os.environ["STITCHRL_CACHE"], "atari/Pong/run_1-00010-of-00050")
        path.parent.mkdir(parents=True)
        path.write_bytes(shard())
    for data in ("pong-medium-v0", "pong-epoch-10-v0", path):
        summary = cli.json("inspect", data)
        assert counts(summary) == (3, 6, 2)
        assert (summary["steps"], summary["unfinished_episodes"]) == (7, 1)
        assert summary["action_size"] == (4 if data == path else 6)
        assert warned(summary, "not game scores")
    dataset = load_dataset(path)
    assert dataset.actions.tolist() == [1, 2, 3, 0, 1, 2, 3]
    assert not dataset.observations.flags.writeable  # mapped from disk
    assert stacks(dataset)[0][1:4] == [[0, 0, 1, 2], [0, 0, 0, 3], [0, 0, 3, 4]]


def test_the_last_checkpoint_stops_where_it_was_overwritten(cli):
    path = save_replay("Pong/1/replay_logs/$store$_{}_ckpt.50.gz")
    assert warned(cli.json("inspect", "pong-expert-v0"), "repeat checkpoint 49")
    save_gzipped(path.with_name("add_count_ckpt.50.gz"), np.array(50 * 14 + 7))
    assert cli.json("inspect", "pong-expert-v0")["steps"] == 4


def test_broken_atari_files_are_refused(cli):
    assert "Use the name with 'epoch-49'" in cli.refuses("inspect", "pong-expert-v0")
    path = save_replay("Pong/1/10/{}.gz")
    path.write_bytes(path.read_bytes()[:200])
    assert "truncated" in cli.refuses("inspect", path.parent)
    path.with_name("reward.gz").unlink()
    assert "lacks reward.gz" in cli.refuses("inspect", path.parent)
    Path("shard").write_bytes(shard()[:-60])
    assert "truncated" in cli.refuses("inspect", "shard")
    Path("shard").write_bytes(gzip.compress(b"obs,action,reward\n1,2,3\n"))
    assert "not an RL Unplugged shard" in cli.refuses("inspect", "shard")


def test_the_emulator_gives_the_logged_frames(shared):
    pytest.importorskip("ale_py")
    dataset = load_dataset(shared / ASTERIX)
    start = dataset.episode_ends[0]
    assert [each.sum() for each in np.split(dataset.observations, [start])] == [93210571, 50317922]
    simulator = Simulator(Env("ALE/Asterix-v5"), dataset.observation_space)
    simulator.reset(0)
    for row in range(start, start + 11):  # after that, the sticky actions' draws part ways
        np.testing.assert_array_equal(simulator.latest, dataset.observations[row])
        simulator.step(dataset.actions[row])


def test_scores_are_unclipped_and_say_how_they_were_earned(cli):
    pytest.importorskip("ale_py")
    path = save_replay("Asterix/1/10/{}.gz").parent
    cli(
        "train",
        "--data",
        path,
        "--env",
        "ALE/Asterix-v5",
        "--agent",
        "random",
        "--set",
        "episodes=1",
        "--out",
        "o",
    )
    words = ["evaluate", "o/0/policy.safetensors", "--env", "ALE/Asterix-v5", "--episodes", 1]
    score = cli.json(*words, "--env-option", "noop_max=30", "--env-option", "sticky_actions=false")
    assert score["value"] >= 50
    assert score["value"] % 50 == 0  # each object is worth 50 points
    for part in (
        "sticky_actions=False",
        "noop_max=30",
        "frame_skip=4",
        "terminal_on_life_loss=False",
    ):
        assert part in score["env"]
