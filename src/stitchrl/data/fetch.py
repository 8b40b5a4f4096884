"""From a source to a file on this machine: a copy that the user has, or else a download."""

import os
import re
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock

from stitchrl.data import catalog
from stitchrl.data.cache import cache_folder
from stitchrl.data.download import Remote, download, fault_in
from stitchrl.data.source import Source
from stitchrl.errors import InputError
from stitchrl.files import digest, read_json
from stitchrl.progress import say

# Each base address, under the environment variable that replaces it.
ADDRESSES = {
    "STITCHRL_D4RL_URL": "https://rail.eecs.berkeley.edu/datasets/offline_rl",
    "STITCHRL_D4RL_MIRROR": "https://huggingface.co/datasets/imone/D4RL/resolve/main",
    "STITCHRL_ATARI_URL": "https://storage.googleapis.com/rl_unplugged/atari_episodes_ordered",
}
SHARDS = 50
GAMES_WITH_49_SHARDS = ("Carnival", "Gravitar", "StarGunner")


def _address(variable: str, path: str) -> str:
    return f"{os.environ.get(variable, ADDRESSES[variable]).rstrip('/')}/{path}"


def _d4rl_folder() -> Path:
    """Where d4rl and d4rl-atari kept their downloads."""
    return Path(os.environ.get("D4RL_DATASET_DIR", "~/.d4rl/datasets")).expanduser()


def _d4rl(path: str) -> Path:
    name = Path(path).name
    checks = read_json(Path(__file__).with_name("d4rl_files.json")).get(name, {})
    remote = Remote(
        [_address("STITCHRL_D4RL_URL", path), _address("STITCHRL_D4RL_MIRROR", name)],
        cache_folder() / "d4rl" / name,
        checks.get("bytes"),
        checks.get("sha256"),
        signature=b"\x89HDF",
    )
    if not remote.path.exists() and (own := _d4rl_folder() / name).exists():
        if not (fault := fault_in(own, remote)):
            return own
        say(f"{own} {fault}, so it is passed over. Give its path to use it as it is.")
    return download(remote)


def _atari(game: str, run: int, checkpoint: int) -> Path:
    cache = cache_folder() / "atari"
    own = Path(game, str(run), "replay_logs", f"$store$_observation_ckpt.{checkpoint}.gz")
    for root in (cache, _d4rl_folder()):
        if (root / own).exists():
            return root / own
        if (root / game / str(run) / str(checkpoint) / "observation.gz").exists():
            return root / game / str(run) / str(checkpoint)
    shards = SHARDS - (game in GAMES_WITH_49_SHARDS)
    if checkpoint >= shards:
        raise InputError(
            f"checkpoint {checkpoint} cannot be downloaded: RL Unplugged stops at {shards - 1}. "
            f"Use the name with 'epoch-{shards - 1}', or put your own DQN Replay files beside "
            f"{cache / own}."
        )
    shard = f"{game}/run_{run}-{checkpoint:05d}-of-{shards:05d}"
    url = _address("STITCHRL_ATARI_URL", shard)
    return download(Remote([url], cache / shard, signature=b"\x1f\x8b"))


def _minari_root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()


def local_copy(source: Source) -> Path | None:
    """Where a Minari id or a URL is kept. No published checksum holds that copy to its name."""
    if source.kind == "minari":
        return _minari_root() / source.location.removeprefix("minari:")
    if source.kind == "url":
        name = re.sub(r"[^\w.-]", "_", Path(urlsplit(source.location).path).name)[-100:]
        return cache_folder() / "urls" / f"{digest(source.location)}-{name}"
    return None


def _minari(dataset_id: str) -> Path:
    from stitchrl.data.readers.minari import import_minari

    minari = import_minari()
    if not re.fullmatch(r"([-\w]+/)*[-\w]+-v\d+", dataset_id):
        raise InputError("a Minari id looks like 'D4RL/door/human-v2'.")
    root = _minari_root()
    folder = root / dataset_id
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if folder.exists():
            return folder
        # Minari downloads in place, where a cut download would pass for a dataset.
        with tempfile.TemporaryDirectory(prefix=".", dir=root) as scratch:
            try:
                minari.storage.remotes.get_cloud_storage().download_dataset(
                    dataset_id, Path(scratch)
                )
                Path(scratch, dataset_id).rename(folder)
            except Exception as error:  # whatever its remote's client raises
                raise InputError(
                    f"Minari could not download it ({type(error).__name__}: {error}). Fetch it "
                    f"another way, and put its 'data' folder in {folder}."
                ) from None
    return folder


def fetch(source: Source) -> Path:
    if source.kind == "minari":
        return _minari(source.location.removeprefix("minari:"))
    if path := local_copy(source):
        return download(Remote([source.location], path, sha256=source.options.sha256))
    known = catalog.look_up(source.location) if source.kind == "known" else None
    if known and known.d4rl_path:
        return _d4rl(known.d4rl_path)
    if known and known.atari_slice:
        return _atari(*known.atari_slice)
    return Path(source.location)
