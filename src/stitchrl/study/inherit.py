"""How the entries of a study refer to others: by `like`, and by patterns."""

from collections.abc import Mapping
from typing import Any

from stitchrl.errors import suggest
from stitchrl.validation import Place, SettingError


def block(value: Any, place: Place) -> Mapping[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        problem = f"should be settings, such as {{key: value}}, but is {value!r:.80}."
        raise SettingError(place, problem)
    return value or {}


def lineage(entries: Mapping[str, Any], section: str, name: str) -> list[str]:
    """The entries that `name` is like, the furthest first and itself last."""
    chain = [name]
    while (parent := block(entries[chain[0]], (section, chain[0])).get("like")) is not None:
        place = (section, chain[0], "like")
        if isinstance(parent, float) and f"{parent}0" in entries:  # 5.10 is read as 5.1
            raise SettingError(place, "put a name that looks like a number in quotes.")
        if (parent := str(parent)) not in entries:
            problem = f"unknown {section.removesuffix('s')} '{parent}'. {suggest(parent, entries)}"
            raise SettingError(place, problem)
        if parent in chain:
            raise SettingError(place, f"'{parent}' ends up being like itself. Break the circle.")
        chain.insert(0, parent)
    return chain


def merge(base: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    """Nested blocks are merged key by key."""
    merged = dict(base)
    for key, value in update.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both else value
    return merged


def matches(pattern: str, label: str) -> bool:
    """`*` stands for any text, and nothing else is special."""
    first, *rest = pattern.split("*")
    if not rest or not label.startswith(first):
        return label == pattern
    at = len(first)
    for part in rest[:-1]:
        if (at := label.find(part, at)) < 0:
            return False
        at += len(part)
    return label[at:].endswith(rest[-1])
