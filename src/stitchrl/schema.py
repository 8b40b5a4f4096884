"""Plain dataclasses that pydantic can check, without importing it."""

from dataclasses import field
from typing import Any


class Section:
    """The base of every block of settings."""

    __pydantic_config__ = {"extra": "forbid", "allow_inf_nan": False}  # noqa: RUF012


def setting(default: Any, **limits: float) -> Any:
    """A field with pydantic's limits: `ge`, `gt`, `le`, `min_length`, `max_length`."""
    return field(default=default, metadata=limits)


def per_member(default: float | None, **limits: float) -> Any:
    """A number in a loss. Runs that differ only in such numbers and in seed share a pack."""
    return field(default=default, metadata={"per_member": True, **limits})


def duration(default: int | None, **limits: float) -> Any:
    """A count of steps, which shrinks with the rest when a study is shortened."""
    return field(default=default, metadata={"duration": True, **limits})
