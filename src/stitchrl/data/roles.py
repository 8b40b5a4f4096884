"""Which of a file's columns or arrays are the observations, the actions, and so on."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from stitchrl.data.options import DONE, Columns, DataOptions
from stitchrl.delimited import plain_name
from stitchrl.errors import InputError, suggest

# Each role's key in `columns`, and the names that it has by default.
_SINGLE = {
    "reward": ("reward", "rewards"),
    "terminal": ("terminal", "terminals", "terminated", "terminations"),
    "timeout": ("timeout", "timeouts", "truncated", "truncations"),
    "episode": ("episode", "episode_id"),
}
TABLE_NAMES = {
    "observations": ("obs*",),
    "actions": ("action*",),
    "next_observations": ("next_obs*",),
    **_SINGLE,
    "step": ("step", "timestep"),
}
ARRAY_NAMES = {
    "observations": ("observations", "observations/*"),
    "actions": ("actions",),
    "next_observations": ("next_observations", "next_observations/*"),
    **_SINGLE,
}
REQUIRED = ("observations", "actions", "reward")
_MANY = ("observations", "actions", "next_observations")
# Words that mark a column which a pattern has caught, but which is likely something else.
_SUSPECT_WORDS = {
    "observations": {"next"},
    "actions": {"next", "prob", "probs", "probability", "logp", "logprob", "logits", "mask"},
}


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", name.casefold())


def _in_number_order(names: Sequence[str], found: list[int]) -> list[int]:
    """obs_10 comes after obs_9 wherever it stands. Otherwise the file's order holds."""
    stems: dict[str, int] = {}

    def key(index: int) -> tuple[int, list[int]]:
        name = plain_name(names[index])
        stem = stems.setdefault(re.sub(r"\d+", "", name), len(stems))
        return stem, [int(number[:18]) for number in re.findall(r"\d+", name)]

    return sorted(found, key=key)


def _matches(names: Sequence[str], pattern: str) -> list[int]:
    plain = plain_name(pattern)
    literal = plain.replace("[", "[[]")  # brackets are units, as in `speed [m/s]`
    found = [i for i, name in enumerate(names) if fnmatchcase(plain_name(name), literal)]
    return _in_number_order(names, found)


def _patterns(columns: Columns | None, role: str) -> tuple[str, ...] | None:
    given = getattr(columns, role, None)
    return (given,) if isinstance(given, str) else given


def looks_like_header(names: list[str], options: DataOptions) -> bool:
    patterns = [_patterns(options.columns, role) or TABLE_NAMES[role] for role in REQUIRED]
    return all(any(_matches(names, each) for each in role) for role in patterns)


def assign_roles(
    names: Sequence[str], defaults: dict[str, tuple[str, ...]], options: DataOptions
) -> dict[str, list[int]]:
    """The indices of `names` for each role that the file has."""
    excluded: set[int] = set()
    for name in options.exclude or ():
        if not (matches := _matches(names, name) + _matches(names, f"*observations/{name}")):
            raise InputError(f"'exclude' names '{name}', which it lacks. {suggest(name, names)}")
        excluded.update(matches)
    roles: dict[str, list[int]] = {}
    declared = [role for role in defaults if _patterns(options.columns, role)]
    for role in [*declared, *(role for role in defaults if role not in declared)]:
        taken = excluded.union(*roles.values())
        found: list[int] = []
        for pattern in _patterns(options.columns, role) or defaults[role]:
            matches = _matches(names, pattern)
            if not matches and role in declared:
                raise InputError(
                    f"'columns.{role}' names '{pattern}', which it lacks. {suggest(pattern, names)}"
                )
            # A name given in full may serve twice, as when the reward is observed too.
            in_full = role in declared and "*" not in pattern
            matches = [i for i in matches if i not in found and (in_full or i not in taken)]
            if "*" in pattern and "/" not in pattern:
                _refuse_strays([names[index] for index in matches], pattern, role)
            found += matches
        if found:
            roles[role] = found
        elif role in REQUIRED:
            raise InputError(
                f"nothing is named {defaults[role][0]}; it has {', '.join(names[:30])}. "
                f"Say which holds the {role} with 'columns: {{{role}: NAME}}'."
            )
    _refuse_doubts(names, roles, defaults, excluded)
    _pair_successors(names, roles)
    return roles


def _refuse_strays(caught: list[str], pattern: str, role: str) -> None:
    suspect = _SUSPECT_WORDS.get(role, set()) - set(words_of(pattern))
    strays = [name for name in caught if suspect.intersection(words_of(name))]
    if role == "actions" and "action" in map(plain_name, caught):
        strays += [name for name in caught if plain_name(name) != "action"]
    if strays:
        raise InputError(
            f"'{strays[0]}' matches {pattern}, but may not be one of the {role}. Leave it out "
            f"with 'exclude: [{strays[0]}]', or list them all with 'columns: {{{role}: [...]}}'."
        )


def _refuse_doubts(
    names: Sequence[str],
    roles: dict[str, list[int]],
    defaults: dict[str, tuple[str, ...]],
    excluded: set[int],
) -> None:
    """A guess here would give a wrong dataset that looks right."""
    for role, found in roles.items():
        plain = [plain_name(names[index]) for index in found]
        if len(set(plain)) < len(plain) or (role not in _MANY and len(found) > 1):
            twice = next((name for name in plain if plain.count(name) > 1), "' and '".join(plain))
            raise InputError(f"more than one column gives the {role}: '{twice}'. Keep only one.")

    used = excluded.union(*roles.values())
    for name in (name for index, name in enumerate(names) if index not in used):
        stem = plain_name(name).removeprefix("is_")
        if stem in DONE and (open_roles := [r for r in ("terminal", "timeout") if r not in roles]):
            ways = " or ".join(f"'columns: {{{role}: {name}}}'" for role in open_roles)
            raise InputError(
                f"'{name}' may mean a true end or a time limit, and they are learnt differently. "
                f"Say which with {ways}, or leave it out with 'exclude: [{name}]'."
            )
        for role in ("terminal", "timeout", "episode"):
            unfilled = role in defaults and role not in roles
            if unfilled and get_close_matches(stem, defaults[role], cutoff=0.85):
                raise InputError(
                    f"'{name}' looks like the {role} column. Use it with "
                    f"'columns: {{{role}: {name}}}', or leave it out with 'exclude: [{name}]'."
                )


def _pair_successors(names: Sequence[str], roles: dict[str, list[int]]) -> None:
    """Put the next observations in the observations' order, by name where the names allow."""
    if "next_observations" not in roles:
        return
    now, later = (
        [tuple(word for word in words_of(names[index]) if word != "next") for index in roles[role]]
        for role in ("observations", "next_observations")
    )
    if sorted(now) == sorted(later) and len(set(now)) == len(now):
        by_name = dict(zip(later, roles["next_observations"], strict=True))
        roles["next_observations"] = [by_name[name] for name in now]
    elif len(now) != len(later):
        raise InputError(
            f"it has {len(now)} observation columns but {len(later)} for the next "
            "observation. List both with 'columns'."
        )
