"""Time and memory to load HalfCheetah-sized transitions, beside d3rlpy, and an Atari slice.

Each load runs in a fresh process, after its imports. Memory is the rise in its peak resident size.
"""

import argparse
import contextlib
import gzip
import io
import multiprocessing
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv
from machine import cpu_name


def make_arrays(rows):
    random = np.random.default_rng(0)
    states = random.standard_normal((rows + 1, 17), np.float32)
    return {
        "observations": states[:-1],
        "actions": 2 * random.random((rows, 6), np.float32) - 1,
        "rewards": random.standard_normal(rows, np.float32),
        "next_observations": states[1:],
        "terminals": np.zeros(rows, dtype=bool),
        "timeouts": np.arange(rows) % 1000 == 999,
    }


def write(path, rows, compression=None):
    arrays = make_arrays(rows)
    if path.suffix == ".csv":
        columns = {name: arrays[f"{name}s"] for name in ("reward", "terminal", "timeout")}
        for stem, name in (
            ("obs", "observations"),
            ("action", "actions"),
            ("next_obs", "next_observations"),
        ):
            columns |= {f"{stem}_{index}": each for index, each in enumerate(arrays[name].T)}
        pyarrow.csv.write_csv(pa.table(columns), path)
    else:
        with h5py.File(path, "w") as file:
            for name, array in arrays.items():
                file.create_dataset(name, data=array, compression=compression)
    return sum(array.nbytes for array in arrays.values())


def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def load(path, rows):
    from stitchrl import load_dataset
    from stitchrl.data.readers import hdf5, table  # noqa: F401

    before, start = peak_bytes(), time.perf_counter()
    dataset = load_dataset(path)
    seconds = time.perf_counter() - start
    assert len(dataset.transition_rows()) == rows
    return seconds, peak_bytes() - before


def build_in_d3rlpy(rows):
    arrays = make_arrays(rows)
    del arrays["next_observations"]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        import d3rlpy

        start = time.perf_counter()
        d3rlpy.dataset.MDPDataset(**arrays)
        return time.perf_counter() - start


def write_atari(folder, rows):
    """A DQN Replay checkpoint of synthetic frames: a bright row that moves."""
    steps = np.arange(rows)
    small = {"action": np.int32(steps % 6), "reward": np.float32(steps % 50 == 0)}
    for name, array in (small | {"terminal": np.uint8(steps % 2000 == 1999)}).items():
        with gzip.open(folder / f"{name}.gz", "wb") as file:
            np.save(file, array)
    frames = np.tile(255 * np.eye(84, dtype=np.uint8)[:, :, None], (12, 1, 84))[:1000].tobytes()
    with gzip.open(folder / "observation.gz", "wb", compresslevel=1) as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (rows, 84, 84)}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(rows // 1000):
            file.write(frames)


def prepare_and_sample(folder):
    """What a study's prepare and train jobs do, here in one process."""
    import torch

    from stitchrl import Dataset, load_dataset
    from stitchrl.training.replay import OfflineReplay

    start = time.perf_counter()
    load_dataset(folder / "slice").save(folder / "prepared")
    prepared = time.perf_counter()
    replay = OfflineReplay(Dataset.open(folder / "prepared"), torch.device("cpu"))
    batches = torch.randperm(len(replay.rows)).split(32)  # every transition, once
    for rows in batches:
        replay.sample(rows[None])
    return prepared - start, (time.perf_counter() - prepared) / len(batches), peak_bytes()


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="1000000,10000000")
    parser.add_argument("--atari-frames", type=int, default=1_000_000, help="0 for none")
    options = parser.parse_args()
    sizes = [int(rows) for rows in options.rows.split(",") if int(rows)]
    print(cpu_name(), "\n")
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        folder = Path(scratch)
        os.environ["STITCHRL_CACHE"] = str(folder / "cache")
        print(
            "| format | rows | seconds | memory ÷ arrays | d3rlpy ÷ ours |\n|---|---|---|---|---|"
        )
        for rows in sizes:
            repeats = range(3 if rows == sizes[0] else 1)
            peer = (
                np.median([apart(build_in_d3rlpy, rows) for _ in repeats])
                if rows == sizes[0]
                else None
            )
            if peer:
                print(f"| d3rlpy, from arrays in memory | {rows:,} | {peer:.2f} | | |")
            for label, name, compression in (
                ("HDF5", "plain.hdf5", None),
                ("HDF5, gzipped as D4RL's", "packed.hdf5", "gzip"),
                ("CSV", "log.csv", None),
            ):
                size = apart(write, folder / name, rows, compression)
                seconds, memory = np.median([apart(load, folder / name, rows) for _ in repeats], 0)
                ratio = f"{peer / seconds:.1f}×" if peer else ""
                print(
                    f"| {label} | {rows:,} | {seconds:.2f} | {memory / size:.2f} | {ratio} |",
                    flush=True,
                )
                (folder / name).unlink()
        if options.atari_frames:
            (folder / "slice").mkdir()
            write_atari(folder / "slice", options.atari_frames)
            seconds, per_batch, peak = apart(prepare_and_sample, folder)
            print(
                f"\nAtari, {options.atari_frames:,} frames: prepared in {seconds:.0f} s, "
                f"{1000 * per_batch:.2f} ms a batch of 32, peak memory {peak / 1e9:.2f} GB"
            )


if __name__ == "__main__":
    main()
