"""Where a pack is computed: a GPU that no other job holds, or else the CPU."""

import itertools
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from stitchrl.errors import InputError
from stitchrl.files import digest
from stitchrl.progress import say
from stitchrl.training import cpu


def visible_gpus() -> list[str]:
    """The host's name for each of torch's devices, which jobs with other masks share."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    mask = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [name.strip() for name in mask.split(",")][:count] if mask else [*map(str, range(count))]


def usable_gpus(wanted: str) -> list[str]:
    # A Slurm job that was given no GPU may still see those of other jobs.
    given_none = "SLURM_JOB_ID" in os.environ and "CUDA_VISIBLE_DEVICES" not in os.environ
    return [] if wanted == "cpu" or (wanted == "auto" and given_none) else visible_gpus()


@contextmanager
def claim_slot(names: Sequence[str]) -> Iterator[int]:
    """Wait for one of `names` to be free, and hold it. The system frees a killed job's lock."""
    # Slurm gives each job its own devices, and may call every one of them 0.
    scope = os.environ.get("SLURM_JOB_ID") if "CUDA_VISIBLE_DEVICES" in os.environ else None
    paths = [Path(tempfile.gettempdir(), f"stitchrl-gpu-{digest([scope, name])}") for name in names]
    locks = [FileLock(path, mode=0o666) for path in paths]
    for attempt in itertools.count():
        for index, lock in enumerate(locks):
            try:
                lock.acquire(blocking=False)
            except Timeout:
                continue
            try:
                yield index
            finally:
                lock.release()
            return
        if not attempt:
            say("Waiting for a free GPU.")
        time.sleep(0.2)


def check_device(wanted: str) -> None:
    if wanted == "cuda" and not visible_gpus():
        raise InputError("'device' is cuda, but PyTorch sees no GPU. Use 'device: auto' or 'cpu'.")


def exact_arithmetic() -> AbstractContextManager[None]:
    """cuDNN would otherwise round to TF32, and choose kernels that do not repeat."""
    return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)


@contextmanager
def claim_device(wanted: str) -> Iterator[torch.device]:
    check_device(wanted)
    gpus = usable_gpus(wanted)
    if not gpus:
        with cpu.tuned_for_training():
            yield torch.device("cpu")
        return
    with claim_slot(gpus) as index, torch.cuda.device(index), exact_arithmetic():
        yield torch.device("cuda", index)
