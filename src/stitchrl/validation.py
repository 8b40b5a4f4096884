"""Checks a block of settings, and turns the first fault into one message with its place."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar, get_args, get_type_hints

from pydantic import TypeAdapter, ValidationError

from stitchrl.errors import InputError, suggest

T = TypeVar("T")
Place = tuple[Any, ...]


class SettingError(InputError):
    """A fault at a place among nested settings. A study adds the file and the line."""

    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(f"{'.'.join(map(str, place))}: {problem}" if place else problem)
        self.place = place
        self.problem = problem


_adapter: Callable[[Any], TypeAdapter] = cache(TypeAdapter)


def names_of(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)]


def _sections_in(hint: Any) -> list[Any]:
    if is_dataclass(hint):
        return [hint]
    return [section for each in get_args(hint) for section in _sections_in(each)]


def _section_at(kind: Any, place: Place) -> Any:
    for key in place:
        if sections := _sections_in(get_type_hints(kind).get(key)):  # else it is a user's label
            kind = sections[0]
    return kind


def _real_place(values: Any, location: Place) -> Place:
    """pydantic's location without the names of the types that it tried."""
    place = []
    for key in location:
        is_key = isinstance(values, Mapping) and key in values
        if is_key or (isinstance(values, list | tuple) and isinstance(key, int)):
            values = values[key]
            place.append(key)
    return tuple(place)


def _flags_taken_as_numbers(given: Any, checked: Any, place: Place) -> Iterator[Place]:
    if isinstance(given, bool) and not isinstance(checked, bool):
        yield place
    elif isinstance(given, Mapping) and is_dataclass(checked):
        for key, value in given.items():
            yield from _flags_taken_as_numbers(value, getattr(checked, key), (*place, key))
    elif isinstance(given, Mapping) and isinstance(checked, Mapping):
        for key, pair in zip(
            given, zip(given.values(), checked.values(), strict=True), strict=True
        ):
            yield from _flags_taken_as_numbers(*pair, (*place, key))
    elif isinstance(given, list | tuple):
        for index, pair in enumerate(zip(given, checked, strict=True)):
            yield from _flags_taken_as_numbers(*pair, (*place, index))


def validate(kind: type[T], values: Any, place: Place = (), also: tuple[str, ...] = ()) -> T:
    """Build the dataclass `kind`. `also` are further right names, which the caller has handled."""
    try:
        checked = _adapter(kind).validate_python(values)
    except ValidationError as errors:
        # A misspelt key also makes the right one missing, so it is the fault to report.
        error = min(errors.errors(), key=lambda e: e["type"] != "unexpected_keyword_argument")
        where, given = _real_place(values, error["loc"]), error["input"]
        if error["type"] == "unexpected_keyword_argument":
            known = [*names_of(_section_at(kind, where[:-1])), *(also if len(where) == 1 else ())]
            problem = f"unknown key '{where[-1]}'. {suggest(where[-1], known)}"
        elif error["type"] == "missing":
            problem = f"'{error['loc'][-1]}' is missing. Add it."
        elif error["type"] == "value_error":
            problem = f"{error['ctx']['error']}.".replace("?.", "?")
        else:
            wanted = {
                "tuple_type": "should be a list, such as [1, 2]",
                "dataclass_type": "should be settings, such as {key: value}",
            }.get(error["type"], error["msg"].removeprefix("Input ").replace("Tuple", "it"))
            problem = f"{wanted}, but is {given!r:.80}."
            if error["type"] == "literal_error":
                options = error["ctx"]["expected"].split("'")[1::2]
                problem = f"{given!r:.80} is not a choice. {suggest(given, options)}"
        raise SettingError((*place, *where), problem) from None
    for where in _flags_taken_as_numbers(values, checked, place):
        raise SettingError(where, "should be a number, but is true or false.")
    return checked


def to_json(section: Any) -> Any:
    """Nested dataclasses as plain lists and dicts."""
    text = json.dumps(
        section, default=lambda own: {key: getattr(own, key) for key in names_of(own)}
    )
    return json.loads(text)
