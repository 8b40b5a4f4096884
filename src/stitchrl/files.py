"""Atomic writes and hashes."""

import hashlib
import json
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stitchrl.errors import InputError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once it is written whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, json.dumps(content, indent=1).encode() + b"\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def snapshot_path(folder: Path, step: int) -> Path:
    return folder / "snapshots" / f"{step}.safetensors"


def check_format(record: dict[str, Any], newest: int, path: Path) -> None:
    """Refuse a stored record that a later stitchrl wrote."""
    if record["format"] > newest:
        raise InputError(
            f"{path}: written in format {record['format']}, but this stitchrl reads up to "
            f"format {newest}. Upgrade stitchrl."
        )


def without_unset(content: Any) -> Any:
    if isinstance(content, dict):
        return {key: without_unset(value) for key, value in content.items() if value is not None}
    return content


def digest(content: Any) -> str:
    """A short name for JSON content. Unset keys do not count, so new options keep old names."""
    text = json.dumps(without_unset(content), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def derive_seed(*purpose: object) -> int:
    """A 63-bit seed that depends on its purpose alone, never on what was drawn before."""
    return int.from_bytes(hashlib.blake2b(repr(purpose).encode(), digest_size=8).digest()) >> 1


def import_from_working_folder() -> None:
    """A user's own environment or agent may be a module beside their study."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
