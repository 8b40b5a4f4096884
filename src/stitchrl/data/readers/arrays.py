"""Flat arrays under D4RL's keys, from an NPZ or HDF5 file or from memory."""

import math
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, cast

import numpy as np

from stitchrl.data.log import Log, Observations
from stitchrl.data.options import DataOptions
from stitchrl.data.roles import ARRAY_NAMES, assign_roles
from stitchrl.errors import InputError
from stitchrl.limits import check_declared_size


def read_arrays(
    names: Sequence[str],
    read_all: Callable[[list[str]], dict[str, np.ndarray]],
    options: DataOptions,
) -> Log:
    """`read_all` gets the names of the arrays that matter, so that no other is read."""
    if options.columns and options.columns.step:
        raise InputError("'columns.step' is for tables. Arrays must be in order.")
    roles = assign_roles(names, ARRAY_NAMES, options)
    keys = {role: [names[index] for index in found] for role, found in roles.items()}
    arrays = read_all([key for found in keys.values() for key in found])
    if len(keys["actions"]) > 1:
        raise InputError("'columns.actions' must name one array.")

    def one(role: str) -> np.ndarray | None:
        return arrays[keys[role][0]] if role in keys else None

    def observations(role: str) -> Observations | None:
        """Both roles go by the observations' names: the next ones are already in that order."""
        names = keys["observations"]
        if role not in keys or (len(names) == 1 and "/" not in names[0]):
            return one(role)
        pairs = zip(names, keys[role], strict=True)
        return {name.removeprefix("observations/"): arrays[key] for name, key in pairs}

    log = Log(
        cast(Observations, observations("observations")),
        arrays[keys["actions"][0]],
        arrays[keys["reward"][0]],
        terminals=one("terminal"),
        timeouts=one("timeout"),
        next_observations=observations("next_observations"),
    )
    if (ids := one("episode")) is not None:
        last = np.append(np.ravel(ids)[1:] != np.ravel(ids)[:-1], True)
        if last.sum() != len(np.unique(ids)):
            raise InputError("its episodes are interleaved. Sort them, or save them as a table.")
        if log.timeouts is None or not np.any(log.timeouts):
            log.timeouts = last
        else:
            log.cuts = last
    return log


def npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether it is in Fortran order, and the dtype. Leaves `file` at the data."""
    try:
        if np.lib.format.read_magic(file) == (1, 0):
            return np.lib.format.read_array_header_1_0(file)
        return np.lib.format.read_array_header_2_0(file)
    except ValueError as error:
        raise InputError(f"it does not hold NumPy arrays ({error}).") from None


def read_npz(path: Path, options: DataOptions) -> Log:
    with zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        if not names:
            raise InputError("it is a spreadsheet or an archive, not an NPZ file. Save it as CSV.")

        def read_all(keys: list[str]) -> dict[str, np.ndarray]:
            declared = 0
            for key in keys:
                with archive.open(f"{key}.npy") as file:
                    shape, _, dtype = npy_header(file)
                if dtype.hasobject:
                    raise InputError(
                        f"'{key}' holds pickled objects, which are never loaded. Save plain "
                        "arrays, with a dict observation's fields as 'observations/NAME'."
                    )
                declared += math.prod(shape) * dtype.itemsize
            check_declared_size(declared, path.stat().st_size)
            try:
                with np.load(path, allow_pickle=False) as arrays:
                    return {key: arrays[key] for key in keys}
            except ValueError as error:
                raise OSError(error) from None

        return read_arrays(names, read_all, options)
