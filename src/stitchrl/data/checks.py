"""Checks of shapes and values, which every reader's rows pass through."""

from dataclasses import replace

import numpy as np

from stitchrl.data.dataset import row_blocks
from stitchrl.data.log import Log, Observations
from stitchrl.errors import InputError
from stitchrl.spaces import channels_first, is_image, join_fields


def _numeric(array: np.ndarray, name: str, mend: str = "Store numbers there.") -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise InputError(f"'{name}' holds text or objects ({array.dtype}), not numbers. {mend}")
    if array.ndim == 0:
        raise InputError(f"'{name}' is a single value. It needs one entry for each step.")
    return array


def _float32(array: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # too large a number becomes infinite, and is refused later
        return np.ascontiguousarray(array, dtype=np.float32)


def _observations(values: Observations, role: str, keys: tuple[str, ...]) -> np.ndarray:
    if isinstance(values, dict) != bool(keys):
        raise InputError(f"'{role}' and 'observations' must both have named fields, or neither.")
    if isinstance(values, dict):
        for key in set(keys) & set(values):
            mend = f"Leave it out with 'exclude: [{key}]'."
            _same_length(
                _numeric(values[key], f"{role}/{key}", mend), key, values[keys[0]], keys[0]
            )
        return join_fields(values, keys, leading=1)
    if is_image(_numeric(values, role).shape[1:], values.dtype):
        return np.ascontiguousarray(channels_first(values))
    return _float32(values[:, None] if values.ndim == 1 else values)


def _same_length(array: np.ndarray, name: str, other: np.ndarray, other_name: str) -> None:
    if len(array) != len(other):
        raise InputError(
            f"'{name}' has {len(array):,} rows, but '{other_name}' has {len(other):,}. "
            "Each needs one row for each step."
        )


def _one_per_step(log: Log, role: str, array: np.ndarray) -> np.ndarray:
    """(N, 1) becomes (N,): the two would broadcast to (N, N) in a loss."""
    _same_length(_numeric(array, role), role, log.actions, "actions")
    if array.size != len(array):
        raise InputError(f"'{role}' has shape {array.shape}. It needs one number for each step.")
    return array.reshape(-1)


def _flags(log: Log, role: str) -> np.ndarray:
    if (array := getattr(log, role)) is None:
        return np.zeros(len(log.actions), dtype=bool)
    array = _one_per_step(log, role, array)
    if len(wrong := np.flatnonzero((array != 0) & (array != 1))):
        value = "an empty cell" if np.isnan(array[wrong[0]]) else f"{array[wrong[0]]:g}"
        raise InputError(
            f"{log.name(role)}, {log.place(wrong[0])}: {value} is not a flag. "
            "Write 0 or 1, or true or false."
        )
    return array.astype(bool)


def tidy(log: Log) -> tuple[Log, tuple[str, ...]]:
    """The log in standard shapes and types, and the order of a dict observation's fields."""
    if not len(_numeric(log.actions, "actions")):
        raise InputError("it has no steps.")
    # Sorted, so that the order does not depend on how a file happens to list its fields.
    keys = tuple(sorted(log.observations)) if isinstance(log.observations, dict) else ()
    observations = _observations(log.observations, "observations", keys)
    _same_length(observations, "observations", log.actions, "actions")
    if not observations.size or not log.actions.size:
        raise InputError("its observations or its actions have no columns.")

    def like_observations(role: str) -> np.ndarray | None:
        if (values := getattr(log, role)) is None:
            return None
        array = _observations(values, role, keys)
        if array.shape[1:] != observations.shape[1:]:
            raise InputError(
                f"'{role}' has rows of shape {array.shape[1:]}, "
                f"but 'observations' has {observations.shape[1:]}."
            )
        return array

    if (next_observations := like_observations("next_observations")) is not None:
        _same_length(next_observations, "next_observations", log.actions, "actions")
    tidied = replace(
        log,
        observations=observations,
        actions=log.actions.reshape(len(log.actions), -1),
        rewards=_float32(_one_per_step(log, "rewards", log.rewards)),
        next_observations=next_observations,
        final_observations=like_observations("final_observations"),
        terminals=_flags(log, "terminals"),
        timeouts=_flags(log, "timeouts"),
        cuts=_flags(log, "cuts"),
        gaps=_flags(log, "gaps"),
    )
    return tidied, keys


def check_finite(log: Log) -> None:
    for role in ("observations", "actions", "rewards", "next_observations", "final_observations"):
        array = getattr(log, role)
        if array is None or array.dtype.kind != "f":
            continue
        for block in row_blocks(array):
            finite = np.isfinite(_float32(array[block]))
            if finite.all():
                continue
            row, column = np.argwhere(~finite.reshape(len(finite), -1))[0] + (block.start, 0)
            place = f"episode {row}" if role == "final_observations" else log.place(row)
            if role not in log.columns and array.ndim > 1:
                place += f", column {column}"
            value = array[row].flat[column]
            fault = "missing (empty or NaN)" if np.isnan(value) else "infinite or too large"
            raise InputError(
                f"{log.name(role, column)}, {place}: the number is {fault}. "
                "Fill it in, or remove that episode."
            )
