"""Downloads that resume, try each mirror, and take their name only once they are checked."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import requests
import urllib3
from filelock import FileLock

from stitchrl.data.cache import cached_sha256
from stitchrl.data.source import without_secrets
from stitchrl.errors import InputError
from stitchrl.files import digest, file_sha256
from stitchrl.limits import check_declared_size
from stitchrl.progress import progress, say

ATTEMPTS = 4  # for each address, counted afresh whenever an attempt got further
BACKOFF = 0.5  # seconds before the second attempt, doubling
TIMEOUT = (10, 60)  # seconds to connect, and between bytes
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


@dataclass(frozen=True)
class Remote:
    urls: Sequence[str]
    path: Path  # in the cache
    size: int | None = None
    sha256: str | None = None
    signature: bytes = b""  # what a file of its format starts with


class _Refused(Exception):
    """This address will not give the file, however often it is asked."""


def fault_in(path: Path, remote: Remote, remember_hash: bool = True) -> str | None:
    """What shows that `path` is not the remote file, if anything does."""
    with path.open("rb") as file:
        start = file.read(512)
    size = path.stat().st_size
    if start.removeprefix(b"\xef\xbb\xbf").lstrip().lower().startswith((b"<!", b"<html", b"<?xml")):
        return "is a web page, not data"
    if not start or not start.startswith(remote.signature):
        return "is empty or not in the dataset's format"
    if remote.size and size < remote.size:
        return f"is truncated, or another version: it has {size:,} of {remote.size:,} bytes"
    sha256 = cached_sha256 if remember_hash else file_sha256
    if remote.sha256 and (found := sha256(path)) != remote.sha256.lower():
        return f"has the wrong checksum: SHA-256 {found}, not {remote.sha256}"
    return None


def _transfer(url: str, partial: Path, title: str) -> None:
    """One request, which goes on from the end of `partial` if the file is still the same."""
    version = partial.with_suffix(".version")
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"}  # so that byte counts are those of the file
    if have:
        headers["Range"] = f"bytes={have}-"
        if version.exists() and version.read_text():
            headers["If-Range"] = version.read_text()
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        status = f"status {response.status_code} {response.reason}"
        resumed = response.status_code == 206
        span = response.headers.get("Content-Range", "")
        if response.status_code == 416 or (resumed and not span.startswith(f"bytes {have}-")):
            partial.unlink(missing_ok=True)
            raise requests.ConnectionError(f"{status}, which cannot be resumed")
        if response.status_code in PASSING_STATUSES:
            raise requests.ConnectionError(status)
        if response.status_code not in (200, 206):
            raise _Refused(status)

        have = have if resumed else 0
        length = response.headers.get("Content-Length", "")
        total = have + int(length) if length.isdigit() else None
        check_declared_size(total or 0)
        etag = response.headers.get("ETag", "W/")  # a weak one cannot vouch for a byte range
        modified = response.headers.get("Last-Modified", "")
        version.write_text(modified if etag.startswith("W/") else etag)
        with (
            partial.open("ab" if resumed else "wb") as file,
            progress(title, total and total // 1000, "kB", have // 1000) as report,
        ):
            # read1 hands over what has arrived, so a cut connection loses none of it.
            while chunk := response.raw.read1(2**20):
                file.write(chunk)
                check_declared_size(file.tell())
                report(file.tell() // 1000)
            file.flush()
            os.fsync(file.fileno())
        if total is not None and partial.stat().st_size < total:
            raise requests.ConnectionError("the connection was cut")


def _fetch_from(url: str, partial: Path, remote: Remote) -> None:
    failures = furthest = 0
    while True:
        try:
            _transfer(url, partial, remote.path.name)
            break
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            size = partial.stat().st_size if partial.exists() else 0
            failures, furthest = (1, size) if size > furthest else (failures + 1, furthest)
            if failures == ATTEMPTS:
                # The libraries' own messages repeat the URL, with any token in it.
                ours = error.args and isinstance(error.args[0], str) and "/" not in error.args[0]
                cause = error.args[0] if ours else f"no connection ({type(error).__name__})"
                raise _Refused(cause) from None
            time.sleep(BACKOFF * 2 ** (failures - 1))
    if fault := fault_in(partial, remote, remember_hash=False):
        partial.unlink()
        raise _Refused(f"the answer {fault}")
    partial.replace(remote.path)


def download(remote: Remote) -> Path:
    """The file's path in the cache. One that is there already, or was put there, is used."""
    path = remote.path
    if not path.exists():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_name(f".{path.name}.lock")):
                if not path.exists():  # another job may have fetched it while this one waited
                    _download(remote)
                    return path
        except OSError as error:
            raise InputError(
                f"cannot write in {path.parent} ({error.strerror}). Free some space, or set "
                "STITCHRL_CACHE to another folder."
            ) from None
    if fault := fault_in(path, remote):
        raise InputError(
            f"{path} {fault}. Delete it to download it again, or give its path to use it as it is."
        )
    return path


def _download(remote: Remote) -> None:
    failures = []
    for url in remote.urls:
        # A part for each address, since two mirrors need not hold the same bytes.
        partial = remote.path.with_name(f".{remote.path.name}.{digest(url)}.partial")
        try:
            _fetch_from(url, partial, remote)
        except _Refused as refusal:
            failures.append(f"{without_secrets(url)}: {refusal}")
            if len(failures) < len(remote.urls):
                say(f"{failures[-1]}. Trying the next address.")
        else:
            for leftover in remote.path.parent.iterdir():
                ours = leftover.name.startswith(f".{remote.path.name}.")
                if ours and leftover.suffix in (".partial", ".version"):
                    leftover.unlink()
            return
    raise InputError(
        f"the download failed ({'; '.join(failures)}). Fetch the file another way, and put it at "
        f"{remote.path}."
    )
