"""Stacks and sub-trajectories stop at an episode's ends, in a dataset and in the online ring."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from stitchrl.data.episodes import build_dataset
from stitchrl.data.log import Log
from stitchrl.data.options import Actions, DataOptions
from stitchrl.spaces import ActionSpace, ObservationSpace
from stitchrl.training import ring
from stitchrl.training.replay import OfflineReplay
from stitchrl.training.ring import OnlineReplay

CPU = torch.device("cpu")
EPISODES = st.lists(st.tuples(st.integers(1, 8), st.booleans()), min_size=1, max_size=6)
HORIZON, STACK = 4, 3


def frames(numbers):
    return np.array(numbers, np.uint8).reshape(-1, 1, 1, 1)


def check(replay, member, stories):
    """`stories` maps each transition to its episode's frames, and to those of them that were acted
    on. A frame's number is also its action and its reward."""
    draws = torch.arange(60).repeat(2, 1)
    batch = replay.sample(draws, HORIZON)
    later = batch.window.later[member].view(HORIZON - 1, 60, STACK)
    assert set(batch.rewards[member].tolist()) == set(stories)
    for row, number in enumerate(batch.rewards[member].int().tolist()):
        episode, acted_on = stories[number]
        age = episode.index(number)
        stacks = [([0] * STACK + episode[: end + 1])[-STACK:] for end in range(age, len(episode))]
        assert batch.observations[member, row].flatten().tolist() == stacks[0]
        known = min(HORIZON, len(stacks) - 1)
        assert batch.window.known[member, :, row].tolist() == [k < known for k in range(HORIZON)]
        actions = [each * (each in acted_on) for each in episode[age:]] + [0] * HORIZON
        assert batch.window.actions[member, :, row].tolist() == actions[: HORIZON + 1]
        if known:
            assert batch.next_observations[member, row].flatten().tolist() == stacks[1]
            assert later[:, row].tolist() == [stacks[min(k, known)] for k in range(2, HORIZON + 1)]
        assert set(later[:, row].flatten().tolist()) <= {0, *episode}


@given(EPISODES, st.booleans())
def test_a_dataset(episodes, has_last_frames):
    numbers, stories, ends = [], {}, []
    for index, (length, terminal) in enumerate(episodes):
        own = list(range(len(numbers) + 1, len(numbers) + 1 + length))
        usable = own if terminal or has_last_frames else own[:-1]
        stories |= dict.fromkeys(usable, (own + [100 + index] * has_last_frames, own))
        numbers += own
        ends += [None] * (length - 1) + [terminal]
    if not stories:
        return
    log = Log(
        frames(numbers),
        np.array(numbers),
        np.array(numbers, float),
        terminals=np.array([end is True for end in ends]),
        timeouts=np.array([end is False for end in ends]),
        final_observations=frames(100 + np.arange(len(episodes))) if has_last_frames else None,
        frame_stack=STACK,
    )
    dataset = build_dataset(log, DataOptions(actions=Actions(choices=100)))
    check(OfflineReplay(dataset, CPU), 0, stories)


def new_ring(capacity):
    spaces = ObservationSpace((1, 1, 1), True, STACK), ActionSpace("discrete", 256)
    return OnlineReplay(2, capacity, *spaces, CPU)


@given(
    st.integers(1, 12),
    st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=40),
    st.integers(1, 20),
)
def test_the_ring_after_it_wraps_and_after_it_is_restored(capacity, endings, save_every):
    replay, segments = new_ring(capacity), []
    episodes, stories, counts = [[1], [101]], [{}, {}], [0, 0]
    replay.start(frames([1, 101]))
    for step, ends in enumerate(endings):
        numbers = np.array([step + 1, step + 101])
        ages = np.array([len(episode) - 1 for episode in episodes])
        replay.add(numbers, numbers, np.ones(2), ages)
        for member, number in enumerate(numbers.tolist()):
            acted_on = range(1 + 100 * member, len(endings) + 1 + 100 * member)
            stories[member][number] = episodes[member], acted_on
            if ends[member]:
                episodes[member].append(200 + step)
                assert replay.end_episode(member, counts[member], frames([200 + step])[0])
                episodes[member], counts[member] = [], counts[member] + 1
            episodes[member].append(number + 1)
        replay.start(frames(numbers + 1))
        if replay.added % save_every == 0 or replay.added == len(endings):
            start = max(replay.first_needed(), segments[-1][1] if segments else 0)
            segments.append((start, replay.added, replay.since(start)))

    restored = new_ring(capacity)
    for segment in segments:
        if segment[1] > replay.first_needed():
            restored.restore(*segment)
    for member in range(2):
        for each in (replay, restored):
            check(each, member, dict(list(stories[member].items())[-capacity:]))


def test_a_last_frame_is_never_overwritten_while_it_is_needed(monkeypatch):
    monkeypatch.setattr(ring, "LAST_OBSERVATIONS_BYTES", 0)

    def fits(length):
        replay, ones = new_ring(64), np.ones(2, int)
        for step in range(300):
            replay.start(frames(ones))
            replay.add(ones, ones, ones, ones * (step % length))
            if (step + 1) % length == 0 and not replay.end_episode(
                1, step // length, frames([1])[0]
            ):
                return False
        return True

    assert fits(ring.SHORT_EPISODE + 1)
    assert not fits(ring.SHORT_EPISODE // 2)
