"""From a source to its Dataset."""

import io
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from stitchrl.data.cache import cache_folder
from stitchrl.data.dataset import RECORD, Dataset
from stitchrl.data.episodes import build_dataset
from stitchrl.data.options import DataOptions
from stitchrl.data.readers import read_log
from stitchrl.data.source import Source, resolve, with_env_actions
from stitchrl.envs.spec import Env
from stitchrl.errors import InputError, about
from stitchrl.spaces import named_fields
from stitchrl.validation import validate


def read_source(source: Source) -> Dataset:
    """Download or collect if need be, read, and check."""
    with about(source):
        if source.recipe and source.env:
            from stitchrl.data.collect import collect

            return build_dataset(collect(source.recipe, source.env), source.options)
        path = Path(source.location)
        if source.kind != "file":
            from stitchrl.data.fetch import fetch

            path = fetch(source)
        if (path / RECORD).exists():
            if replace(source.options, actions=None) != DataOptions():
                raise InputError("it is already prepared, so it takes no options.")
            return Dataset.open(path)
        with about(None if source.kind == "file" else path):
            return build_dataset(read_log(path, source.options), source.options)


def open_source(source: Source) -> Dataset:
    """Like `read_source`, but what took a simulator to make is kept in the cache."""
    if source.kind != "collected":
        return read_source(source)
    folder = cache_folder() / "collected" / source.id
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / RECORD).exists():
            read_source(source).save(folder)
    return Dataset.open(folder)


def load_dataset(
    data: str | os.PathLike[str] | Mapping[str, Any], env: str | None = None, **options: Any
) -> Dataset:
    """Read a dataset from a known name, a path, a URL, `minari:<id>`, a dict or a DataFrame.

    `env` gives the action space. The options are those of a study's task, such as `columns`.
    """
    checked = validate(DataOptions, options)
    environment = Env(env) if env else None
    if isinstance(data, str | os.PathLike):
        return open_source(resolve(os.fspath(data), checked, environment))

    checked = with_env_actions(checked, environment)
    if hasattr(data, "to_parquet"):  # a DataFrame is a table like any other
        from stitchrl.data.readers.table import read_table

        return build_dataset(read_table(io.BytesIO(data.to_parquet()), checked, True), checked)

    from stitchrl.data.readers.arrays import read_arrays

    arrays = named_fields(data)
    log = read_arrays(list(arrays), lambda keys: {k: np.asarray(arrays[k]) for k in keys}, checked)
    return build_dataset(log, checked)
