"""What an agent sees and does. Datasets, environments and policies all carry these."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from stitchrl.errors import InputError

ActionKind = Literal["continuous", "discrete"]


def _with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(each) if isinstance(each, list) else each for key, each in fields.items()}


@dataclass(frozen=True)
class ObservationSpace:
    shape: tuple[int, ...]  # of one stored observation; (channels, height, width) for pixels
    pixels: bool = False
    stack: int = 1  # frames that the network sees at once
    keys: tuple[str, ...] = ()  # the order in which a dict observation is flattened
    names: tuple[str, ...] = ()  # a table's columns, in the order of the vector

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape that a network takes."""
        if self.pixels:
            return (self.stack * self.shape[0], *self.shape[1:])
        return (math.prod(self.shape),)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**_with_tuples(fields))


@dataclass(frozen=True)
class ActionSpace:
    kind: ActionKind
    size: int  # dimensions, or choices
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    names: tuple[str, ...] = ()  # a table's columns

    @cached_property
    def centre(self) -> np.ndarray:
        return (np.array(self.high) + np.array(self.low)) / 2

    @cached_property
    def radius(self) -> np.ndarray:
        return (np.array(self.high) - np.array(self.low)) / 2

    def to_unit(self, actions: np.ndarray) -> np.ndarray:
        """From the user's units to [-1, 1], where every agent works."""
        if self.kind == "discrete":
            return actions
        radius = np.where(self.radius > 0, self.radius, 1)
        return ((actions - self.centre) / radius).astype(np.float32)

    def from_unit(self, actions: np.ndarray) -> np.ndarray:
        if self.kind == "discrete":
            return actions
        return (self.centre + self.radius * actions).astype(np.float32)

    def __str__(self) -> str:
        if self.kind == "discrete":
            return f"discrete, {self.size} choices"
        bounds = [f"[{low:g}, {high:g}]" for low, high in zip(self.low, self.high, strict=True)]
        shown = bounds[:1] if len(set(bounds)) == 1 else bounds[:6] + ["..."] * (self.size > 6)
        return f"continuous, {self.size} in {', '.join(shown)}"

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**_with_tuples(fields))


def named_fields(observation: Any, prefix: str = "") -> dict[str, Any]:
    """The leaves of a nested dict or tuple observation, under names such as `arm/joints`."""
    if isinstance(observation, tuple):
        observation = dict(enumerate(observation))
    if not isinstance(observation, Mapping):
        return {prefix.removesuffix("/"): observation}
    leaves: dict[str, Any] = {}
    for key, value in observation.items():
        leaves |= named_fields(value, f"{prefix}{key}/")
    return leaves


def join_fields(fields: Mapping[str, Any], keys: tuple[str, ...], leading: int) -> np.ndarray:
    """Flatten named fields, each with `leading` batch axes, into vectors in the order of `keys`."""
    if missing := [key for key in keys if key not in fields]:
        raise InputError(f"the observation lacks {', '.join(missing)}; it has {', '.join(fields)}")
    arrays = [np.asarray(fields[key]) for key in keys]
    flat = [array.reshape(*array.shape[:leading], -1) for array in arrays]
    return np.concatenate(flat, axis=-1, dtype=np.float32)


def is_image(shape: tuple[int, ...], dtype: Any) -> bool:
    """Only bytes are pixels: a float matrix keeps its values."""
    return dtype == np.uint8 and len(shape) in (2, 3)


def channels_first(frames: np.ndarray) -> np.ndarray:
    """View a batch of grey, channel-last or channel-first frames as (N, C, H, W)."""
    if frames.ndim == 3:
        return frames[:, None]
    return np.moveaxis(frames, 3, 1) if frames.shape[3] < frames.shape[1] else frames
