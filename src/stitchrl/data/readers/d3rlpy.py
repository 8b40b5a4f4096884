"""d3rlpy's dumps: flat arrays up to version 1, and arrays for each episode from version 2."""

from collections.abc import Collection, Sequence
from itertools import count, takewhile

import numpy as np

from stitchrl.data.log import Log
from stitchrl.data.options import Actions
from stitchrl.data.readers.joining import join, join_observations, on_last_rows
from stitchrl.errors import InputError

Arrays = dict[str, np.ndarray]


def is_d3rlpy(names: Collection[str]) -> bool:
    return any(name in names for name in ("discrete_action", "episode_terminals", "num_episodes"))


def _flat(arrays: Arrays) -> Log:
    terminals = arrays["terminals"].reshape(-1) != 0
    ends = arrays.get("episode_terminals", terminals).reshape(-1) != 0
    if len(ends) != len(terminals):
        raise InputError("'episode_terminals' and 'terminals' differ in length.")
    log = Log(
        arrays["observations"],
        arrays["actions"],
        arrays["rewards"],
        # Real files flag the row before a terminal too. Only the last row's flag is true.
        terminals=terminals & ends,
        timeouts=ends & ~terminals,
    )
    if "discrete_action" in arrays:
        log.declared_actions = Actions(
            kind="discrete" if arrays["discrete_action"] else "continuous"
        )
    if "version" not in arrays:
        log.rewards_on_arrival = True
        log.notes.append(
            "The file has no version, so it is read as d3rlpy wrote before 1.1: "
            "each reward and flag belongs to the action of the row before."
        )
    return log


def _by_episode(arrays: Arrays, exclude: Sequence[str]) -> Log:
    if "total_size" in arrays or arrays["version"].item() in (b"2.0", "2.0"):
        raise InputError(
            "it is in d3rlpy's obsolete format 2.0. Write it again with d3rlpy 2.0.4 or later."
        )
    observations, actions, rewards, terminated = [], [], [], []
    for episode in range(int(arrays["num_episodes"])):
        stem = f"observations_{episode}"
        parts = takewhile(arrays.__contains__, (f"{stem}_{part}" for part in count()))
        fields = {str(index): arrays[name] for index, name in enumerate(parts)}
        observations.append(fields or {"": arrays[stem]})
        actions.append(arrays[f"actions_{episode}"])
        rewards.append(arrays[f"rewards_{episode}"])
        terminated.append(bool(arrays[f"terminated_{episode}"]))
        lengths = {len(each) for each in (*observations[-1].values(), actions[-1], rewards[-1])}
        if len(lengths) > 1 or 0 in lengths:
            raise InputError(f"episode {episode}: its arrays are empty or differ in length.")
    steps = [len(each) for each in rewards]
    return Log(
        actions=join(actions, "actions"),
        observations=join_observations(observations, exclude),
        rewards=join(rewards, "rewards"),
        terminals=on_last_rows(steps, terminated),
        timeouts=on_last_rows(steps, np.logical_not(terminated)),
        typed_actions=False,  # d3rlpy keeps ids in whatever type it was given
    )


def read_d3rlpy(arrays: Arrays, exclude: Sequence[str]) -> Log:
    try:
        return _by_episode(arrays, exclude) if "num_episodes" in arrays else _flat(arrays)
    except KeyError as missing:
        raise InputError(f"it looks like a d3rlpy dump, but lacks {missing}.") from None
