"""Where a dataset comes from. A source has an identity before its data exists."""

import re
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from stitchrl.data import catalog
from stitchrl.data.cache import cached_sha256
from stitchrl.data.options import BUILT_IN_POLICIES, Actions, DataOptions, Recipe
from stitchrl.envs.spec import Env
from stitchrl.errors import InputError, suggest
from stitchrl.files import digest

# Raise this when a reader or the collector gives other rows than before for the same input.
READER_VERSION = 1
DQN_REPLAY_FILE = re.compile(r"\$store\$_\w+_ckpt\.(\d+)\.gz")


@dataclass(frozen=True)
class Source:
    kind: Literal["known", "file", "url", "minari", "collected", "memory"]
    location: str
    options: DataOptions
    fingerprint: str | None = None  # of a local file, or of the collecting policy's
    recipe: Recipe | None = None
    env: Env | None = None  # to collect in
    holdout: float | None = None  # the share of the episodes that training does not see

    @cached_property
    def id(self) -> str:
        content: dict[str, Any] = asdict(self) | {"reader": READER_VERSION}
        if self.fingerprint:  # content counts, and its path does not
            content["location"] = None
            if self.recipe:
                content["recipe"]["policy"] = None
        return digest(content)

    def identified(self) -> "Source":
        """With a file's fingerprint as it is now."""
        if self.kind != "file":
            return self
        try:
            return replace(self, fingerprint=fingerprint(Path(self.location)))
        except OSError as error:
            raise InputError(f"{self}: it cannot be read ({error.strerror}).") from None

    def __str__(self) -> str:
        return without_secrets(self.location) if self.kind == "url" else self.location


def without_secrets(url: str) -> str:
    """A URL fit for logs and reports: no password, and no query, where tokens travel."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def fingerprint(path: Path) -> str:
    if path.is_dir():
        files = [file for file in path.rglob("[!.]*") if file.is_file()]
        return digest({str(file.relative_to(path)): cached_sha256(file) for file in files})
    if checkpoint := DQN_REPLAY_FILE.fullmatch(path.name):  # it stands for its sibling fields too
        siblings = sorted(path.parent.glob(f"*_ckpt.{checkpoint[1]}.gz"))
        return digest([cached_sha256(file) for file in siblings])
    return cached_sha256(path)


def with_env_actions(options: DataOptions, env: Env | None) -> DataOptions:
    """An environment's action space holds unless one is declared."""
    declared = options.actions
    if env is None or (declared and declared != Actions(kind=declared.kind)):
        return options
    from stitchrl.envs.simulator import Simulator

    space = Simulator(env).action_space
    if declared and declared.kind != space.kind:
        raise InputError(f"'actions' says {declared.kind}, but those of {env.id} are {space}.")
    return replace(options, actions=Actions.of(space))


def existing(name: str, folders: tuple[Path, ...]) -> Path | None:
    paths = [folder / Path(name).expanduser() for folder in folders]
    return next((path for path in paths if name and path.exists()), None)


def collected(
    recipe: Recipe, env: Env, options: DataOptions, folders: tuple[Path, ...] = (Path(),)
) -> Source:
    content = None
    if recipe.policy not in BUILT_IN_POLICIES:
        path = existing(recipe.policy, folders)
        if path is None or not path.is_file():
            raise InputError(f"there is no policy file '{recipe.policy}'. Give one, or 'random'.")
        recipe, content = replace(recipe, policy=str(path)), fingerprint(path)
    location = f"{recipe.steps:,} steps of {Path(recipe.policy).stem} in {env.id}"
    return Source("collected", location, with_env_actions(options, env), content, recipe, env)


def resolve(
    data: str, options: DataOptions, env: Env | None, folders: tuple[Path, ...] = (Path(),)
) -> Source:
    """`data` is a known name, a URL, `minari:<id>`, or a path relative to one of `folders`.

    A file is not hashed yet: only training needs that, and it calls `identified`.
    """
    known = catalog.look_up(data)
    if options.size and not (known and known.behaviour):
        raise InputError(f"'size' is for the collected '-local' datasets, and {data} is not one.")
    if options.sha256 and not data.startswith(("http://", "https://")):
        raise InputError(f"'sha256' is for a URL, and {data} is not one.")
    if known:
        options = replace(options, actions=options.actions or known.actions)
        if not known.behaviour:
            return Source("known", data, options)
        recipe = Recipe(policy=str(known.behaviour), steps=options.size or known.size)
        return replace(
            collected(recipe, Env(known.env), replace(options, size=None)), location=data
        )

    options = with_env_actions(options, env)
    if data.startswith(("http://", "https://")):
        return Source("url", data, options)
    if data.startswith("minari:"):
        return Source("minari", data, options)
    if path := existing(data, folders):
        return Source("file", str(path), options)
    if Path(data).suffix or "/" in data:
        raise InputError(f"{data}: there is no such file. Paths start from {Path.cwd()}.")
    raise InputError(f"unknown dataset '{data}'. {suggest(data, catalog.catalog())}")
