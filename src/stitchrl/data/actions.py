"""A log's action space: declared, or else inferred, with the assumption stated."""

import numpy as np

from stitchrl.data.log import Log
from stitchrl.data.options import Actions, DataOptions
from stitchrl.errors import InputError
from stitchrl.spaces import ActionSpace

MOST_CHOICES = 2**16
ROUNDING = 1e-5  # of the range: how far past a bound an action may lie through rounding alone


def _infer(log: Log) -> Actions:
    values = log.actions
    integer_type = log.typed_actions and values.dtype.kind != "f"
    if values.shape[1] > 1 or not (integer_type or not log.typed_actions):
        return Actions(kind="continuous")
    if (values != np.round(values)).any():
        return Actions(kind="continuous")
    # Ids count up from 0. Whole numbers with wide gaps, such as 20, 30, 40, are amounts.
    if values.min() >= 0 and 2 * len(np.unique(values)) >= int(values.max()) + 1:
        log.notes.append(
            "The actions are small whole numbers, so they are taken as discrete choices. "
            "If they are amounts, declare 'actions: {kind: continuous}'."
        )
        return Actions(kind="discrete")
    log.notes.append(
        "The actions are whole numbers, but not ids from 0, so they are taken as continuous. "
        "If they are choices, declare 'actions: {choices: N}'."
    )
    return Actions(kind="continuous")


def _discrete(log: Log, declared: Actions) -> tuple[np.ndarray, ActionSpace]:
    if log.actions.shape[1] != 1:
        raise InputError(
            f"discrete actions are one id for each step, but there are {log.actions.shape[1]} "
            "action columns. Check 'actions', 'columns' and 'env'."
        )
    values = log.actions[:, 0]
    choices = declared.choices or min(int(values.max()) + 1, MOST_CHOICES)
    if len(wrong := np.flatnonzero((values < 0) | (values >= choices) | (values % 1 != 0))):
        raise InputError(
            f"{log.name('actions')}, {log.place(wrong[0])}: {values[wrong[0]]:g} is not an action "
            f"id from 0 to {max(choices, 1) - 1}. Mend it, or declare the right 'actions'."
        )
    ids = values.astype(np.int64)
    if len(unused := np.flatnonzero(np.bincount(ids, minlength=choices) == 0)):
        listed = ", ".join(map(str, unused[:20])) + (", ..." if len(unused) > 20 else "")
        log.notes.append(f"Of the {choices} actions, these never occur in the data: {listed}.")
    return ids, ActionSpace("discrete", choices, names=tuple(log.columns.get("actions", ())))


def _bound(declared: float | tuple[float, ...] | None, seen: np.ndarray) -> np.ndarray:
    if declared is None:
        return seen
    if isinstance(declared, tuple) and len(declared) != len(seen):
        raise InputError(
            f"the data has {len(seen)} action dimensions, but the environment or the declared "
            f"bounds have {len(declared)}. Check 'env', 'actions' and 'columns'."
        )
    return np.full(len(seen), declared, dtype=np.float32)


def _continuous(log: Log, declared: Actions, clip: bool) -> tuple[np.ndarray, ActionSpace]:
    values = np.ascontiguousarray(log.actions, dtype=np.float32)
    # Column by column: NumPy reduces slowly along the long axis of a narrow array.
    lowest, highest = np.array([(column.min(), column.max()) for column in values.T]).T
    low, high = _bound(declared.low, lowest), _bound(declared.high, highest)
    if (low > high).any():
        raise InputError("the actions' lower bound lies above the upper one. Check 'actions'.")
    if (lowest < low).any() or (highest > high).any():
        slack = ROUNDING * (high - low)
        outside = np.argwhere((values < low - slack) | (values > high + slack))
        if len(outside) and not clip:
            row, column = outside[0]
            raise InputError(
                f"{log.name('actions', column)}, {log.place(row)}: {values[row, column]:g} lies "
                f"outside the bounds [{low[column]:g}, {high[column]:g}] ({len(outside):,} values "
                "do). Declare wider 'actions', or set 'clip_actions: true'."
            )
        if len(outside):
            log.notes.append(f"Action values clipped to the bounds: {len(outside):,}.")
        values = values.clip(low, high)
    names = tuple(log.columns.get("actions", ()))
    return values, ActionSpace("continuous", len(low), (*low.tolist(),), (*high.tolist(),), names)


def read_actions(log: Log, options: DataOptions) -> tuple[np.ndarray, ActionSpace]:
    declared = options.actions or log.declared_actions or _infer(log)
    if declared.kind == "discrete":
        return _discrete(log, declared)
    return _continuous(log, declared, bool(options.clip_actions))
