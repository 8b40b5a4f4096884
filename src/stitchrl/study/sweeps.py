"""A list in place of a setting's one value makes a method for each of its values."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from stitchrl import limits
from stitchrl.validation import Place, SettingError

Path = tuple[str, ...]


@dataclass(frozen=True)
class Variant:
    """A method of the study file, with one value for each setting that it sweeps."""

    entry: str
    choice: dict[Path, Any]

    def texts(self) -> dict[str, str]:
        return {".".join(path): _text(value) for path, value in self.choice.items()}

    @property
    def label(self) -> str:
        return ", ".join([self.entry, *(f"{key}={text}" for key, text in self.texts().items())])


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return json.dumps(value, default=str, ensure_ascii=False).replace('"', "")


def swept(settings: Mapping[str, Any], outer: Path = ()) -> Iterator[tuple[Path, list[Any]]]:
    for key, value in settings.items():
        path = (*outer, str(key))
        if path in (("agent",), ("evaluate",)):
            continue
        if isinstance(value, Mapping) and outer != ("config",):  # below that, lists are d3rlpy's
            yield from swept(value, path)
        elif isinstance(value, list) and value:
            widths = path[-1].endswith("hidden") and not isinstance(value[0], list)
            if not widths:
                yield path, value


def variants_of(entry: str, lists: Mapping[Path, list[Any]], place: Place) -> list[Variant]:
    if math.prod(map(len, lists.values())) > limits.STUDY_RUNS:
        raise SettingError(
            place, f"its sweep has more runs than the limit of {limits.STUDY_RUNS:,}."
        )
    for path, values in lists.items():
        if len(set(map(_text, values))) < len(values):
            raise SettingError((*place, *path), "the sweep holds a value twice. Remove one.")
    grid = itertools.product(*lists.values())
    return [Variant(entry, dict(zip(lists, values, strict=True))) for values in grid]


def with_value(settings: Mapping[str, Any], path: Path, value: Any) -> dict[str, Any]:
    key, *inner = path
    return {**settings, key: with_value(settings[key], tuple(inner), value) if inner else value}
