"""Small logs for tests of the readers."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd


def rows(count, **fields):
    """Row t observes t and acts 0.1 t + 0.05. Flags are given as the rows that have them."""
    steps = np.arange(count)
    arrays = {"observations": steps[:, None] * 1.0, "actions": steps[:, None] / 10 + 0.05}
    arrays |= {"rewards": np.ones(count), "terminals": []} | fields
    for flag in {"terminals", "timeouts"} & set(arrays):
        arrays[flag] = np.isin(steps, arrays[flag])
    return {name: np.asarray(array) for name, array in arrays.items()}


def save(arrays, suffix, stem="log"):
    path = Path(f"{stem}.{suffix}")
    if suffix == "npz":
        np.savez(path, **arrays)
    elif suffix == "hdf5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
    else:
        columns = {}
        for name, array in arrays.items():
            name = name.replace("observations", "obs_").replace("actions", "action_").rstrip("_")
            name = name if name.endswith("obs") else name.removesuffix("s")
            flat = array.reshape(len(array), -1).T
            many = name.endswith(("obs", "action"))
            columns |= {f"{name}_{i}" if many else name: each for i, each in enumerate(flat)}
        frame = pd.DataFrame(columns)
        frame.to_csv(path, index=False) if suffix == "csv" else frame.to_parquet(path)
    return path


def pairs(dataset):
    """Each transition's first observation number and its successor's; None after a terminal."""
    usable = dataset.transition_rows()
    successors = dataset.next_observations(usable)[:, 0].tolist()
    return [
        (dataset.observations[row, 0], None if dataset.next_rows[row] == row else successor)
        for row, successor in zip(usable, successors, strict=True)
    ]


def counts(summary):
    return summary["episodes"], summary["transitions"], summary["return_mean"]


def warned(summary, text):
    return any(text in warning for warning in summary["warnings"])
