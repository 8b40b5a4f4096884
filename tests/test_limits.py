"""Input past a stated limit is refused within a small, capped address space."""

import gzip
import io
import resource
import subprocess
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

CAP = 2**31


def refusal(*words):
    done = subprocess.run(
        ["stitchrl", *words],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 2, done.stderr
    assert len(done.stderr.splitlines()) == 1
    return done.stderr


def npy_claiming(*shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    return header.getvalue()


@pytest.mark.parametrize(
    ("rows", "limit"), [(10**12, "limit of 64 GiB"), (10**8, "limit of 2,000 to 1")]
)
def test_hdf5_that_declares_too_much(rows, limit):
    with h5py.File("log.hdf5", "w") as file:
        for name in ("observations", "actions", "rewards"):
            file.create_dataset(name, (rows, 10), "f4", chunks=(10, 10))
    assert limit in refusal("inspect", "log.hdf5")


def test_npz_that_declares_too_much():
    with zipfile.ZipFile("log.npz", "w") as archive:
        for name in ("observations", "actions", "rewards"):
            archive.writestr(f"{name}.npy", npy_claiming(10**11, 10))
    assert "limit of 64 GiB" in refusal("inspect", "log.npz")


def test_atari_files_that_declare_too_much():
    for name in ("observation", "action", "reward", "terminal"):
        Path(f"{name}.gz").write_bytes(gzip.compress(npy_claiming(10**11)))
    assert "limit of 64 GiB" in refusal("inspect", ".")
    Path("shard").write_bytes(gzip.compress((2**40).to_bytes(8, "little") + bytes(99)))
    assert "not an RL Unplugged shard" in refusal("inspect", "shard")


def test_a_table_with_too_many_columns():
    Path("log.csv").write_text(",".join(["action", "reward", *(f"obs_{n}" for n in range(30_000))]))
    assert "the limit is 20,000" in refusal("inspect", "log.csv")


def aliases(width, levels):
    lines = (f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * width}]" for n in range(levels))
    return "\n".join(["a0: &a0 [x]", *lines])


STUDIES = {
    "nesting": ("name: " + "[" * 100_000 + "]" * 100_000, "limit of 20 levels"),
    "nesting by aliases": (aliases(1, 5000), "limit of 20 levels"),
    "an alias of itself": ("name: &a [*a]", "limit of 20 levels"),
    "a billion laughs": (aliases(10, 9), "limit of 200,000 values"),
    "size": ("#" * 2**21, "limit of 1,048,576 bytes"),
    "runs": (
        f"name: s\nseeds: {list(range(1000))}\ntasks: [hopper-medium-v2]\nmethods:\n"
        + "".join(f"  m{n}: {{agent: bc}}\n" for n in range(101)),
        "limit of 100,000",
    ),
}


@pytest.mark.parametrize("kind", STUDIES)
def test_a_study_past_a_limit(kind):
    text, limit = STUDIES[kind]
    Path("s.yaml").write_text(text)
    assert limit in refusal("plan", "s.yaml")
