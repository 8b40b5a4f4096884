"""A table's episodes, where ids or step numbers give them: in order, and with their ends marked."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from stitchrl.data.log import Log
from stitchrl.errors import InputError

ROW_FIELDS = ("observations", "actions", "rewards", "terminals", "timeouts", "next_observations")


def _number_episodes(log: Log, ids: pa.ChunkedArray) -> np.ndarray:
    """Episodes are numbered in the order in which they first appear."""
    encoded = ids.unify_dictionaries().combine_chunks()
    numbers = encoded.indices.to_numpy()
    if (empty := encoded.dictionary.index("").as_py()) >= 0:
        row = int(np.argmax(numbers == empty))
        raise InputError(f"{log.place(row)}: the episode is empty. Give every row its episode.")
    return numbers


def _count_restarts(log: Log, steps: np.ndarray) -> np.ndarray:
    restarts = np.diff(steps, prepend=steps[0] - 1) <= 0
    if len(odd := np.flatnonzero(restarts & (steps != steps.min()))):
        raise InputError(
            f"{log.name('step')}, {log.place(odd[0])}: the step goes from {steps[odd[0] - 1]:g} to "
            f"{steps[odd[0]]:g}, which is neither onward nor a new start. If episodes are mixed or "
            "out of order, say which is which with 'columns: {episode: NAME}'."
        )
    return np.cumsum(restarts)


def _reorder(log: Log, order: np.ndarray) -> Log:
    for name in ROW_FIELDS:
        if (array := getattr(log, name)) is not None:
            for column in array.T:  # in place, so that only one column is ever held twice
                column[:] = column[order]
    return replace(log, place=lambda row: log.place(order[row]))


def _flagged(flags: np.ndarray | None, rows: int) -> np.ndarray:
    return np.zeros(rows, dtype=bool) if flags is None else flags[:, 0] == 1


def order_episodes(
    log: Log, ids: pa.ChunkedArray | None, steps: np.ndarray | None, goals: bool
) -> Log:
    """With `goals`, a terminal does not end its episode."""
    if steps is not None:
        steps = steps[:, 0]
        if len(missing := np.flatnonzero(~np.isfinite(steps))):
            raise InputError(f"{log.name('step')}, {log.place(missing[0])}: the step is missing.")
    if ids is not None:
        episodes = _number_episodes(log, ids)
    elif steps is not None:
        episodes = _count_restarts(log, steps)
    else:
        return log

    order = np.lexsort([episodes] if steps is None else [steps, episodes])
    if (np.diff(order) < 0).any():
        log, episodes = _reorder(log, order), episodes[order]
        steps = None if steps is None else steps[order]
    rows = len(episodes)
    last = np.append(episodes[1:] != episodes[:-1], True)
    terminals, timeouts = _flagged(log.terminals, rows), _flagged(log.timeouts, rows)
    flagged = timeouts if goals else terminals | timeouts
    if steps is not None:
        log.gaps = _find_gaps(log, steps, last | flagged, last)
    if ids is not None and len(early := np.flatnonzero(flagged & ~last)):
        log.notes.append(
            f"Flags end an episode before its id does. Count: {len(early):,}; the first is at "
            f"{log.place(early[0])}. If terminals mark goals, set 'episodes_end_at: timeouts'."
        )

    over = last & ~flagged
    if ids is None:
        over[-1] = False  # only the next episode's start shows that one is over
    if timeouts.any():  # this log flags its time limits, so an end with no flag at all is not one
        log.cuts, over = over, over & terminals
    if log.timeouts is None:
        log.timeouts = over
    else:
        log.timeouts[over & (log.timeouts[:, 0] == 0)] = 1
    return log


def _find_gaps(log: Log, steps: np.ndarray, ends: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Rows whose successor is missing from the table."""
    strides = np.append(np.diff(steps), np.nan)
    if len(twice := np.flatnonzero((strides == 0) & ~last)):
        raise InputError(
            f"{log.place(twice[0] + 1)}: its episode already has a step {steps[twice[0]]:g}. "
            "Remove the repeated row, or give each episode its own id."
        )
    if ends.all() or np.median(strides[~ends]) != 1:  # times, which need not be evenly spaced
        return np.zeros_like(ends)
    gaps = (strides > 1.5) & ~ends
    if gaps.any():
        log.notes.append(
            f"Step numbers skip, and no transition bridges such a gap. Count: {gaps.sum():,}; "
            f"the first is after {log.place(int(gaps.argmax()))}."
        )
    return gaps
