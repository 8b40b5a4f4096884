"""Holding episodes out of training, so that policies are judged on steps that they never saw."""

from dataclasses import replace

import numpy as np

from stitchrl.data.dataset import UNKNOWN, Dataset
from stitchrl.errors import InputError
from stitchrl.files import derive_seed

HELD_OUT = "held-out"  # a folder within the prepared data's
FEWEST_EPISODES = 5
STRETCHES = 50  # that a log of fewer episodes is cut into


def in_stretches(dataset: Dataset) -> Dataset:
    """A machine's log is often one endless episode. Its stretches then serve as episodes."""
    if len(dataset.episode_ends) >= FEWEST_EPISODES:
        return dataset
    length = -(-len(dataset) // STRETCHES)
    starts = dataset.episode_starts()
    cuts = [np.arange(*span, length)[1:] for span in zip(starts, dataset.episode_ends, strict=True)]
    ends = np.union1d(np.concatenate(cuts), dataset.episode_ends)
    finished = np.isin(ends, dataset.episode_ends[dataset.finished & (ends.size == starts.size)])
    return replace(dataset, episode_ends=ends, finished=finished)


def _only(dataset: Dataset, episodes: np.ndarray) -> Dataset:
    lengths = np.diff(dataset.episode_ends, prepend=0)
    kept = np.repeat(episodes, lengths)
    rows = np.flatnonzero(kept)
    targets = dataset.next_rows[rows]
    known = targets != UNKNOWN
    inside = known & (targets < len(dataset)) & kept[targets.clip(0, len(dataset) - 1)]
    apart = known & ~inside
    next_rows = np.full_like(targets, UNKNOWN)
    next_rows[inside] = np.searchsorted(rows, targets[inside])
    next_rows[apart] = len(rows) + np.arange(apart.sum())
    columns = ("observations", "actions", "rewards", "terminals")
    return replace(
        dataset,
        **{name: getattr(dataset, name)[rows] for name in columns},
        next_rows=next_rows,
        successors=dataset.next_observations(rows[apart]),
        episode_ends=lengths[episodes].cumsum(),
        finished=dataset.finished[episodes],
    )


def split(dataset: Dataset, share: float) -> tuple[Dataset, Dataset]:
    """The episodes to train on, and a random `share` of them that is held out."""
    dataset = in_stretches(dataset)
    count = len(dataset.episode_ends)
    ranks = np.argsort(np.argsort([derive_seed("held out", episode) for episode in range(count)]))
    held = ranks < np.clip(round(share * count), 1, count - 1)
    parts = _only(dataset, ~held), _only(dataset, held)
    if not all(len(part.transition_rows()) for part in parts):
        raise InputError("it is too short to hold any steps out. Set 'holdout: 0'.")
    return parts
