"""The error for faults in the user's input."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A fault in the user's input. The message names the file, the place and the mend."""


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the right name nearest to a wrong one."""
    names = {str(option).casefold(): str(option) for option in known}
    if nearest := get_close_matches(str(name).casefold(), names, n=1):
        return f"Did you mean '{names[nearest[0]]}'?"
    return f"Choose from: {', '.join(list(names.values())[:40])}."
