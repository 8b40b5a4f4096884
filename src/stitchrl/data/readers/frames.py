"""Atari frames go straight to disk: a slice of a million takes 7 GB."""

import tempfile
from collections.abc import Iterable

import numpy as np

from stitchrl.data.cache import cache_folder
from stitchrl.errors import InputError
from stitchrl.limits import check_declared_size

SHAPE = (84, 84)
STACK = 4
PADDING = STACK - 1  # all-zero rows that Dopamine's buffer puts before each episode


def map_frames(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Join blocks of frames in a nameless file, which is gone once the array is."""
    # In the cache, because the system's temporary folder is often held in memory.
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder()) as file:
        for block in blocks:
            file.write(np.ascontiguousarray(block).tobytes())
            check_declared_size(file.tell())
        if not file.tell():
            raise InputError("it has no frames.")
        file.flush()
        return np.asarray(np.memmap(file, np.uint8, "r")).reshape(-1, *SHAPE)
