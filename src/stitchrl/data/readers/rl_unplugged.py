"""RL Unplugged's Atari shards: gzipped TFRecords of one episode each, read without TensorFlow."""

import gzip
import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import PngImagePlugin

from stitchrl.data.log import Log
from stitchrl.data.options import Actions
from stitchrl.data.readers import FORMATS
from stitchrl.data.readers.frames import PADDING, SHAPE, STACK, map_frames
from stitchrl.data.readers.joining import on_last_rows
from stitchrl.errors import InputError

LARGEST_RECORD = 2**29  # bytes; the longest episode is 27,000 frames of at most 7 kB
LENGTH_DELIMITED = 2  # protobuf's wire type of everything in a tf.train.Example


def _records(path: Path) -> Iterator[memoryview]:
    """gzip's own checksum covers the stream, so the records' checksums are passed over."""
    with gzip.open(path) as file:
        while header := file.read(12):
            length = int.from_bytes(header[:8], "little")
            if length > LARGEST_RECORD:
                raise InputError(f"it is gzipped, but not an RL Unplugged shard. Give {FORMATS}.")
            record = file.read(length + 4)
            if len(record) < length + 4:
                raise EOFError("the last record stops early")
            yield memoryview(record)[:length]


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    raise ValueError("a number runs past its end")


def _parts(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        length, at = _varint(message, at)
        if tag & 7 != LENGTH_DELIMITED or at + length > len(message):
            raise ValueError("not a tf.train.Example")
        yield tag >> 3, message[at : at + length]
        at += length


def _features(record: memoryview) -> dict[str, list[memoryview]]:
    """Each feature's items: byte strings, or runs of packed numbers."""
    features = {}
    for _, entry in _parts(dict(_parts(record))[1]):
        fields = dict(_parts(entry))
        items = [item for _, values in _parts(fields[2]) for _, item in _parts(values)]
        features[bytes(fields[1]).decode()] = items
    return features


def _integers(packed: list[memoryview]) -> np.ndarray:
    data, at, values = memoryview(b"".join(packed)), 0, []
    while at < len(data):
        value, at = _varint(data, at)
        values.append(value)
    return np.array(values, dtype=np.uint64).view(np.int64)


def _frame(png: memoryview) -> bytes:
    image = PngImagePlugin.PngImageFile(io.BytesIO(png))
    if (image.size, image.mode) != (SHAPE, "L"):
        raise ValueError(f"a frame is {image.size} {image.mode}, not grey {SHAPE}")
    return image.tobytes()


def read_shard(path: Path) -> Log:
    actions, rewards, terminated = [], [], []

    def episodes() -> Iterator[np.ndarray]:
        for number, record in enumerate(_records(path)):
            try:
                features = _features(record)
                pixels = b"".join(map(_frame, features["observations"]))
                frames = np.frombuffer(pixels, np.uint8).reshape(-1, *SHAPE)
                ids = _integers(features["actions"])
                clipped, discounts = (
                    np.frombuffer(b"".join(features[name]), "<f4")
                    for name in ("clipped_rewards", "discounts")
                )
                if not len(frames) == len(ids) == len(clipped) == len(discounts):
                    raise ValueError("its fields differ in length")
            except (KeyError, ValueError, SyntaxError) as error:
                raise InputError(
                    f"record {number} is not an Atari episode ({error!r}). Use a shard from "
                    "RL Unplugged's 'atari_episodes_ordered'."
                ) from None
            start = int(np.cumprod(~frames[:PADDING].any(axis=(1, 2))).sum())
            if start < len(frames):
                actions.append(ids[start:])
                rewards.append(clipped[start:])
                terminated.append(discounts[-1] == 0)
                yield frames[start:]

    observations = map_frames(episodes())
    steps = [len(each) for each in actions]
    return Log(
        observations,
        np.concatenate(actions),
        np.concatenate(rewards),
        terminals=on_last_rows(steps, terminated),
        cuts=on_last_rows(steps, np.logical_not(terminated)),
        declared_actions=Actions(kind="discrete"),
        frame_stack=STACK,
        rewards_clipped=True,
    )
