"""HDF5 files: D4RL's layout here, and d3rlpy's by way of its own reader."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import deflate
import h5py
import numpy as np

from stitchrl.data.log import Log
from stitchrl.data.options import Actions, DataOptions
from stitchrl.data.readers.arrays import read_arrays
from stitchrl.data.readers.d3rlpy import is_d3rlpy, read_d3rlpy
from stitchrl.errors import InputError
from stitchrl.files import check_format
from stitchrl.limits import check_declared_size

FORMAT = 1  # of the files that `collect` writes


def _inflate(stored: h5py.Dataset) -> np.ndarray:
    """HDF5 inflates on one core with zlib. libdeflate on every core is several times faster."""
    array = np.empty(stored.shape, stored.dtype)
    chunk_shape, dtype = stored.chunks, stored.dtype
    chunk_bytes = math.prod(chunk_shape) * dtype.itemsize

    def place(corner: tuple[int, ...]) -> None:
        unfiltered, raw = stored.id.read_direct_chunk(corner)
        chunk = np.frombuffer(
            raw if unfiltered else deflate.zlib_decompress(raw, chunk_bytes), dtype
        )
        target = array[tuple(slice(at, at + n) for at, n in zip(corner, chunk_shape, strict=True))]
        target[...] = chunk.reshape(chunk_shape)[tuple(map(slice, target.shape))]

    corners: list[tuple[int, ...]] = []
    stored.id.chunk_iter(lambda chunk: corners.append(chunk.chunk_offset))
    if len(corners) != math.prod(-(-a // b) for a, b in zip(array.shape, chunk_shape, strict=True)):
        return stored[()]  # chunks that were never written stand for the fill value
    try:
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            list(pool.map(place, corners))
    except deflate.DeflateError as error:
        raise OSError(error) from None
    return array


def _read(stored: h5py.Dataset) -> np.ndarray:
    only_gzip = stored.compression == "gzip" and stored.id.get_create_plist().get_nfilters() == 1
    if only_gzip and stored.dtype.kind in "biuf" and stored.nbytes > 2**20:
        return _inflate(stored)
    return np.asarray(stored[()])


def array_names(file: h5py.File) -> list[str]:
    names: list[str] = []
    file.visititems(lambda name, item: names.append(name) if hasattr(item, "dtype") else None)
    return names


def check_array_sizes(file: h5py.File, names: list[str]) -> None:
    arrays = (file[name] for name in names)
    sizes = (math.prod(each.shape or ()) * each.dtype.itemsize for each in arrays)
    check_declared_size(sum(sizes), Path(file.filename).stat().st_size)


def read_hdf5(path: Path, options: DataOptions) -> Log:
    with h5py.File(path, "r") as file:
        names = array_names(file)

        def read_all(keys: list[str]) -> dict[str, np.ndarray]:
            keys = list(dict.fromkeys(keys))  # one array may serve two roles
            check_array_sizes(file, keys)
            return {key: _read(file[key]) for key in keys}

        if is_d3rlpy(names):
            return read_d3rlpy(read_all(names), options.exclude or ())
        if "episode_0/observations" in names:
            raise InputError("it is part of a Minari dataset. Give the folder with metadata.json.")
        log = read_arrays(names, read_all, options)
        if "stitchrl_format" in file.attrs:
            check_format({"format": file.attrs["stitchrl_format"]}, FORMAT, path)
            log.frame_stack = int(file.attrs["frame_stack"])
            if "choices" in file.attrs:
                log.declared_actions = Actions(choices=int(file.attrs["choices"]))
            elif "low" in file.attrs:
                low, high = (tuple(file.attrs[bound].tolist()) for bound in ("low", "high"))
                log.declared_actions = Actions(low=low, high=high)
        return log
