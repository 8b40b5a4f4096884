"""From any reader's rows to a Dataset: where episodes end, and what follows each step."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from stitchrl.data.actions import read_actions
from stitchrl.data.checks import check_finite, tidy
from stitchrl.data.dataset import UNKNOWN, Dataset, row_blocks
from stitchrl.data.log import Log
from stitchrl.data.options import DONE, DataOptions
from stitchrl.errors import InputError
from stitchrl.spaces import ObservationSpace


class Marks(NamedTuple):
    """A flag of each kind for every row."""

    terminals: np.ndarray
    finishes: np.ndarray  # the episode is over
    ends: np.ndarray  # the episode is over, or its log stops
    gaps: np.ndarray


def _marks(log: Log, options: DataOptions) -> Marks:
    terminals, timeouts, cuts, gaps = cast(
        list[np.ndarray], [log.terminals, log.timeouts, log.cuts, log.gaps]
    )
    if options.terminals_are_timeouts:
        terminals, timeouts = np.zeros_like(terminals), terminals | timeouts
    if options.columns and (options.columns.terminal or "").casefold() in DONE:
        terminals = terminals & ~timeouts  # gym's `done` is set at a time limit too
    goals = options.episodes_end_at == "timeouts" or not log.terminals_end_episodes
    finishes = timeouts if goals else terminals | timeouts
    ends = finishes | cuts
    ends[-1] = True

    if limit := options.max_episode_steps:
        lengths = np.diff(np.flatnonzero(ends), prepend=-1)
        ages = np.arange(len(ends)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        at_limit = (ages + 1) % limit == 0
        if len(unmarked := np.flatnonzero(at_limit & ~ends)):
            log.notes.append(
                f"Episodes were split at the limit of {limit:,} steps where no flag marks a reset. "
                f"Count: {len(unmarked):,}; the first is after {log.place(unmarked[0])}."
            )
        finishes, ends = finishes | at_limit, ends | at_limit
    return Marks(terminals, finishes, ends, gaps)


def _move_rewards_back(log: Log, marks: Marks) -> tuple[Log, Marks]:
    """Give each step the reward and flags of the row that it arrived at."""
    observations = cast(np.ndarray, log.observations)
    rows = np.flatnonzero(~marks.ends & ~marks.gaps)
    if not len(rows):
        raise InputError("with rewards on arrival, an episode needs at least two rows.")
    ends = marks.ends[rows + 1]
    ends[-1] = True
    moved = replace(
        log,
        observations=observations[rows],
        actions=log.actions[rows],
        rewards=log.rewards[rows + 1],
        next_observations=observations[rows + 1],
        final_observations=None,
        place=lambda row: f"{log.place(rows[row])} or the one after",
    )
    return moved, Marks(marks.terminals[rows + 1], marks.finishes[rows + 1], ends, marks.gaps[rows])


def _differs_from_next_row(observations: np.ndarray, successors: np.ndarray) -> np.ndarray:
    differs = np.zeros(len(observations), dtype=bool)
    later, width = observations[1:], observations[0].size
    for block in row_blocks(later):
        differs[block.start + np.flatnonzero(later[block] != successors[block]) // width] = True
    return differs


def _link(log: Log, marks: Marks) -> tuple[np.ndarray, np.ndarray]:
    """Each row's successor, and those successors that are not the next row."""
    observations = cast(np.ndarray, log.observations)
    steps = len(observations)
    stored_rows, successors = np.zeros(0, dtype=np.int64), observations[:0]
    if isinstance(log.next_observations, np.ndarray):
        jumps = _differs_from_next_row(observations, log.next_observations)
        stored_rows = np.flatnonzero(jumps | marks.ends)
        successors = log.next_observations[stored_rows]
        if len(unmarked := np.flatnonzero(jumps & ~marks.ends & ~marks.gaps)):
            log.notes.append(
                "Unmarked resets: a stored next observation is not the next row's observation, "
                f"and is the one used. Count: {len(unmarked):,}; "
                f"the first is at {log.place(unmarked[0])}."
            )
    elif isinstance(log.final_observations, np.ndarray):
        stored_rows, successors = log.last_rows(), log.final_observations

    next_rows = np.arange(1, steps + 1)
    unknown = np.flatnonzero(marks.ends | marks.gaps)
    next_rows[unknown] = np.where(marks.terminals[unknown], unknown, UNKNOWN)
    next_rows[stored_rows] = steps + np.arange(len(stored_rows))
    return next_rows, np.array(successors)


def _note_doubtful_ends(log: Log, marks: Marks) -> None:
    last_rows = np.flatnonzero(marks.ends)
    lengths = np.diff(last_rows, prepend=-1)
    finished = marks.finishes[last_rows]
    if not finished.any():
        log.notes.append(
            "No episode ends in this data. If it holds several episodes, mark their ends or set "
            "'max_episode_steps'; otherwise each reset is learnt as a step."
        )
        return
    if not finished.all():
        log.notes.append(
            f"Unfinished episodes: {(~finished).sum():,}. Their steps are used, "
            "but the returns cover finished episodes only."
        )
    at_longest = last_rows[finished & (lengths == lengths.max())]
    common = len(at_longest) >= max(2, finished.sum() / 10) and lengths.max() > 1
    if common and marks.terminals[at_longest].all():
        log.notes.append(
            f"{len(at_longest):,} episodes end on a terminal after exactly {lengths.max():,} "
            "steps, and none is longer. That looks like a time limit, which should be a timeout. "
            "If no episode truly terminates, set 'terminals_are_timeouts: true'."
        )
    if (lengths == 1).sum() > max(10, len(lengths) / 2):
        log.notes.append(
            "Most episodes are one step long. If terminals mark a goal and not a reset, "
            "set 'episodes_end_at: timeouts'."
        )


def build_dataset(log: Log, options: DataOptions) -> Dataset:
    log, keys = tidy(log)
    marks = _marks(log, options)
    if log.rewards_on_arrival or options.reward_timing == "on_arrival":
        log, marks = _move_rewards_back(log, marks)
    check_finite(log)
    actions, action_space = read_actions(log, options)
    next_rows, successors = _link(log, marks)
    _note_doubtful_ends(log, marks)

    observations = cast(np.ndarray, log.observations)
    pixels = observations.dtype == np.uint8
    stack = options.frame_stack or log.frame_stack
    if stack > 1 and not pixels:
        raise InputError("'frame_stack' is for images, which must be stored as uint8.")
    names = tuple(log.columns.get("observations", ()))
    return Dataset(
        observations=observations,
        actions=actions,
        rewards=log.rewards,
        terminals=marks.terminals,
        next_rows=next_rows,
        successors=successors,
        episode_ends=np.flatnonzero(marks.ends) + 1,
        finished=marks.finishes[marks.ends],
        observation_space=ObservationSpace(observations.shape[1:], pixels, stack, keys, names),
        action_space=action_space,
        rewards_clipped=log.rewards_clipped,
        notes=tuple(log.notes),
    )
