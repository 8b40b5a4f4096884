"""Limits on input, set above what users bring. Past one, the refusal is quick and cheap."""

from stitchrl.errors import InputError

DATASET_BYTES = 64 * 2**30
# Deflate packs at most about 1,000 to 1, so a large claim past this is not backed by data.
PACKING_RATIO = 2000
TABLE_COLUMNS = 20_000
STUDY_BYTES = 2**20
STUDY_DEPTH = 20
STUDY_VALUES = 200_000  # with aliases expanded
STUDY_RUNS = 100_000


def check_declared_size(declared: int, file_bytes: int | None = None) -> None:
    """Refuse by what a file's headers claim, before any memory is set aside for it."""
    claim = f"it declares {declared / 2**30:,.1f} GiB of data"
    if declared > DATASET_BYTES:
        raise InputError(f"{claim}, past the limit of {DATASET_BYTES // 2**30} GiB. Split it.")
    if file_bytes is not None and declared > max(2**30, PACKING_RATIO * file_bytes):
        raise InputError(
            f"{claim} in {file_bytes:,} bytes, past the limit of {PACKING_RATIO:,} to 1. "
            "It is damaged or was never filled: write it again."
        )
