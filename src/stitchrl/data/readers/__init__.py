"""A reader for each format. Formats are told apart by content, not by file name."""

import zipfile
import zlib
from pathlib import Path

from stitchrl.data.log import Log
from stitchrl.data.options import DataOptions
from stitchrl.data.source import DQN_REPLAY_FILE
from stitchrl.errors import InputError

FORMATS = "HDF5 (D4RL or d3rlpy), NPZ, CSV, Parquet, Minari, DQN Replay or RL Unplugged"


def _dispatch(path: Path, options: DataOptions) -> Log:
    # Each reader is imported when needed: most need a library that the others do not.
    if path.name == "main_data.hdf5" and (path.parent / "metadata.json").exists():
        path = path.parent
    for folder in (path, path / "data"):
        if (folder / "metadata.json").exists():
            from stitchrl.data.readers.minari import read_minari

            return read_minari(folder, options.exclude or ())
    if path.is_dir() or DQN_REPLAY_FILE.fullmatch(path.name):
        from stitchrl.data.readers.dqn_replay import read_dqn_replay

        return read_dqn_replay(path)

    with path.open("rb") as file:
        start = file.read(512)
    if start.startswith(b"\x89HDF"):
        from stitchrl.data.readers.hdf5 import read_hdf5

        return read_hdf5(path, options)
    if start.startswith(b"PK\x03\x04"):
        from stitchrl.data.readers.arrays import read_npz

        return read_npz(path, options)
    if start.startswith(b"\x1f\x8b") and not path.name.lower().endswith((".csv.gz", ".tsv.gz")):
        from stitchrl.data.readers.rl_unplugged import read_shard

        return read_shard(path)
    if start.startswith((b"\x80", b"\x93NUMPY")):
        raise InputError(
            "it is a pickle or a single array. Pickles can run code, so none is ever loaded. "
            "Save named arrays with numpy.savez."
        )
    from stitchrl.data.readers.table import read_table

    return read_table(path, options, parquet=start.startswith(b"PAR1"))


def read_log(path: Path, options: DataOptions) -> Log:
    try:
        return _dispatch(path, options)
    except MemoryError:
        raise InputError("it does not fit in this machine's memory. Split it.") from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        if getattr(error, "errno", None):
            raise InputError(f"{error}.") from None
        raise InputError(f"it is truncated or damaged ({error}). Copy it again.") from None
