"""A collected log as a file: D4RL's keys in HDF5 or NPZ, or a table with the default columns."""

from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from stitchrl.data.log import Log
from stitchrl.data.readers.hdf5 import FORMAT
from stitchrl.errors import InputError
from stitchrl.files import atomic
from stitchrl.spaces import named_fields

SUFFIXES = (".hdf5", ".h5", ".npz", ".csv", ".parquet")


def check_writable(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: end the name with one of {', '.join(SUFFIXES)}.")


def _arrays(log: Log) -> dict[str, np.ndarray]:
    arrays = named_fields({"observations": log.observations})
    finals = named_fields({"observations": log.final_observations})
    for name, final in finals.items():
        if final.dtype != np.uint8:  # frames are stored once; a timeout then loses one transition
            arrays[f"next_{name}"] = np.roll(arrays[name], -1, axis=0)
            arrays[f"next_{name}"][log.last_rows()] = final
    names = ("actions", "rewards", "terminals", "timeouts")
    return arrays | {name: getattr(log, name) for name in names}


def _table(arrays: dict[str, np.ndarray]) -> pa.Table:
    columns = {}
    for name, array in arrays.items():
        if array.dtype == np.uint8:
            raise InputError("frames do not fit in a table. Write them as .hdf5 or .npz.")
        stem = name.replace("observations", "obs").replace("/", "_")
        stem = stem if "obs" in stem else stem.removesuffix("s")
        if array.ndim == 1:
            columns[stem] = array
        else:
            flat = array.reshape(len(array), -1)
            columns |= {f"{stem}_{index}": column for index, column in enumerate(flat.T)}
    return pa.table(columns)


def write_log(log: Log, path: Path) -> None:
    check_writable(path)
    arrays, suffix = _arrays(log), path.suffix.lower()
    with atomic(path) as scratch:
        if suffix == ".csv":
            pyarrow.csv.write_csv(_table(arrays), scratch)
        elif suffix == ".parquet":
            pyarrow.parquet.write_table(_table(arrays), scratch)
        elif suffix == ".npz":
            with scratch.open("wb") as stream:
                np.savez(stream, allow_pickle=False, **arrays)
        else:
            with h5py.File(scratch, "w") as file:
                file.attrs.update(stitchrl_format=FORMAT, frame_stack=log.frame_stack)
                for name in ("choices", "low", "high"):
                    if (value := getattr(log.declared_actions, name, None)) is not None:
                        file.attrs[name] = value
                for name, array in arrays.items():
                    compression = "gzip" if array.dtype == np.uint8 else None
                    file.create_dataset(name, data=array, compression=compression)
