"""Plain dataclasses that pydantic can check, without importing it."""

from dataclasses import field
from typing import Any


class Section:
    """The base of every block of settings."""

    __pydantic_config__ = {"extra": "forbid", "allow_inf_nan": False}  # noqa: RUF012


def setting(default: Any, **limits: float) -> Any:
    """A field with pydantic's limits: `ge`, `gt`, `le`, `min_length`, `max_length`."""
    return field(default=default, metadata=limits)
