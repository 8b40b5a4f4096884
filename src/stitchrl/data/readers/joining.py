"""For formats that store each episode apart."""

from collections.abc import Sequence

import numpy as np

from stitchrl.data.log import Observations
from stitchrl.errors import InputError, suggest


def join(parts: Sequence[np.ndarray], name: str) -> np.ndarray:
    if not parts:
        raise InputError("it has no episodes.")
    for episode, part in enumerate(parts):
        if part.ndim == 0 or part.shape[1:] != parts[0].shape[1:]:
            raise InputError(
                f"episode {episode}: '{name}' has shape {part.shape}, "
                f"which does not fit episode 0's {parts[0].shape}."
            )
    return np.concatenate(parts)


def join_observations(
    parts: Sequence[dict[str, np.ndarray]], exclude: Sequence[str]
) -> Observations:
    """Each part maps field names to arrays. A plain observation is one field named ''."""
    for episode, part in enumerate(parts):
        if part.keys() != parts[0].keys():
            raise InputError(f"episode {episode}: its observations have other fields than before.")
    for name in exclude:
        if name not in parts[0]:
            raise InputError(f"'exclude' names '{name}', which it lacks. {suggest(name, parts[0])}")
    if not (keys := [key for key in parts[0] if key not in exclude]):
        raise InputError("'exclude' leaves no observation.")
    joined = {key: join([part[key] for part in parts], "observations") for key in keys}
    return joined.get("", joined)


def on_last_rows(lengths: Sequence[int], flags: Sequence[bool] | np.ndarray) -> np.ndarray:
    """A flag for each episode, as one for each row."""
    rows = np.zeros(sum(lengths), dtype=bool)
    rows[np.cumsum(lengths, dtype=np.int64) - 1] = flags
    return rows
