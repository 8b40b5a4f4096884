"""The error for faults in the user's input."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A fault in the user's input. The message names the file, the place and the mend."""


class MissingExtraError(InputError):
    """An optional package is not installed."""


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the right name nearest to a wrong one."""
    names = {str(option).casefold(): str(option) for option in known}
    typed = str(name).casefold()
    if nearest := get_close_matches(typed, names):
        nearest.sort(key=lambda option: sorted(option) != sorted(typed))  # swapped letters first
        return f"Did you mean '{names[nearest[0]]}'?"
    return f"Choose from: {', '.join(list(names.values())[:40])}."


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Name the file or the place in every InputError raised inside."""
    try:
        yield
    except InputError as error:
        if subject is None:
            raise
        kind = MissingExtraError if isinstance(error, MissingExtraError) else InputError
        raise kind(f"{subject}: {error}") from None


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the import of an optional package."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"this needs stitchrl's '{extra}' extra ({error}). See docs/install.md."
        ) from None
