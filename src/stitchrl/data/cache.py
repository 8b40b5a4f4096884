"""The one cache that all studies share."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from stitchrl.files import digest, file_sha256, write_bytes

LARGE = 2**26  # bytes; a smaller file is hashed in less time than a look-up is worth


def cache_folder() -> Path:
    return Path(os.environ.get("STITCHRL_CACHE") or platformdirs.user_cache_dir("stitchrl"))


def cached_sha256(path: Path) -> str:
    """A large file is hashed again only once it has changed. Nobody can set ctime back."""
    stat = path.stat()
    if stat.st_size < LARGE:
        return file_sha256(path)
    state = [str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    memo = cache_folder() / "hashes" / digest(state)
    if memo.exists():
        return memo.read_text()
    sha256 = file_sha256(path)
    with suppress(OSError):  # a read-only cache costs time, nothing more
        write_bytes(memo, sha256.encode())
    return sha256
