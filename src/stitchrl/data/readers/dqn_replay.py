"""One checkpoint of the DQN Replay logs, in their own layout or in d4rl-atari's cache."""

import gzip
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stitchrl.data.log import Log
from stitchrl.data.options import Actions
from stitchrl.data.readers import FORMATS
from stitchrl.data.readers.arrays import npy_header
from stitchrl.data.readers.frames import PADDING, SHAPE, STACK, map_frames
from stitchrl.data.source import DQN_REPLAY_FILE
from stitchrl.errors import InputError
from stitchrl.limits import check_declared_size

FIELDS = ("observation", "action", "reward", "terminal")
LAST_CHECKPOINT = "50"
BLOCK = 1024  # frames


def _locate(path: Path) -> tuple[dict[str, Path], str]:
    """Each field's file, and the checkpoint's number."""
    if (path / "observation.gz").exists():
        return {field: path / f"{field}.gz" for field in FIELDS}, path.name
    names = [file.name for file in path.iterdir()] if path.is_dir() else [path.name]
    numbers = {match[1] for name in names if (match := DQN_REPLAY_FILE.fullmatch(name))}
    if not numbers:
        raise InputError(f"this folder holds no dataset. Give one in {FORMATS}.")
    if len(numbers) > 1:
        raise InputError("it holds several checkpoints. Give the observation file of one of them.")
    folder, number = path if path.is_dir() else path.parent, numbers.pop()
    return {field: folder / f"$store$_{field}_ckpt.{number}.gz" for field in FIELDS}, number


def _load(path: Path) -> np.ndarray:
    with gzip.open(path) as file:
        shape, _, dtype = npy_header(file)  # type: ignore[arg-type]
        size = math.prod(shape) * dtype.itemsize
        check_declared_size(size, path.stat().st_size)
        content = file.read(size)
    if dtype.kind not in "biuf" or len(content) < size:
        raise InputError(f"{path.name} is not a whole array of numbers. Copy it again.")
    return np.frombuffer(content, dtype)


def read_dqn_replay(path: Path) -> Log:
    files, checkpoint = _locate(path)
    if missing := [file.name for file in files.values() if not file.exists()]:
        raise InputError(f"the checkpoint lacks {', '.join(missing)}.")
    actions, rewards, terminals = (_load(files[field]) for field in FIELDS[1:])
    rows = len(actions)
    if not rows or len(rewards) != rows or len(terminals) != rows:
        raise InputError("the action, reward and terminal files are empty or differ in length.")

    notes = []
    fresh = rows - 1  # the buffer was saved before its last row was written
    if checkpoint == LAST_CHECKPOINT:  # only partly overwritten: the rest repeats checkpoint 49
        counter = files["action"].with_name(f"add_count_ckpt.{checkpoint}.gz")
        if counter.exists():
            fresh = int(_load(counter)[0]) % rows or fresh
        else:
            notes.append(
                f"Without {counter.name}, the rows that repeat checkpoint 49 cannot be told apart. "
                "They are kept, and one unmarked reset joins the two parts."
            )

    may_be_padding = np.arange(fresh) < PADDING
    for distance in range(1, PADDING + 1):
        may_be_padding[distance:] |= terminals[: max(0, fresh - distance)] != 0
    keep = np.zeros(rows, dtype=bool)

    def blocks() -> Iterator[np.ndarray]:
        with gzip.open(files["observation"]) as file:
            header = npy_header(file)  # type: ignore[arg-type]
            check_declared_size(math.prod(header[0]))
            if header != ((rows, *SHAPE), False, np.uint8):
                raise InputError(f"the frames are {header[0]}, not {(rows, *SHAPE)} bytes.")
            for start in range(0, fresh, BLOCK):
                frames = np.empty((min(BLOCK, fresh - start), *SHAPE), np.uint8)
                if file.readinto(frames.data.cast("B")) < frames.nbytes:
                    raise EOFError(f"{files['observation'].name} stops early")
                block = slice(start, start + len(frames))
                keep[block] = ~may_be_padding[block] | frames.any(axis=(1, 2))
                yield frames[keep[block]]

    observations = map_frames(blocks())
    return Log(
        observations,
        actions[keep],
        rewards[keep],
        terminals[keep],
        declared_actions=Actions(kind="discrete"),
        frame_stack=STACK,
        rewards_clipped=True,
        notes=notes,
    )
