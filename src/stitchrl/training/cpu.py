"""Process-wide settings that make training on a CPU faster. Each is undone afterwards."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# glibc's mallopt parameters
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _memory_kept() -> Iterator[None]:
    """glibc hands freed activations back to the system, and each update then pays for fresh
    pages. That is half of a CQL update's time."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:
        # These are the values that glibc settles on by itself once large blocks have been freed.
        libc.mallopt(_MMAP_MAX, 2**16)
        libc.mallopt(_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_TRIM_THRESHOLD, 2**26)
        libc.malloc_trim(0)


@contextmanager
def tuned_for_training() -> Iterator[None]:
    # Adam's moments for dead units decay to denormals, which many CPUs compute slowly.
    torch.set_flush_denormal(True)
    try:
        with _memory_kept():
            yield
    finally:
        torch.set_flush_denormal(False)
