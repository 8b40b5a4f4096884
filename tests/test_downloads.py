"""Downloads, from a server on loopback with the real layout."""

import hashlib
import os
import resource
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from logs import rows, save
from project import Project
from test_pixels import shard

from stitchrl.data import download

NAME = "hopper-medium-v1"  # no checksum is published for v1
PATH = "/origin/gym_mujoco_v1/hopper_medium-v1.hdf5"
MIRRORED = "/mirror/hopper_medium-v1.hdf5"
PAGE = b"<!DOCTYPE html><html>Please sign in</html>"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        server.requests.append((path, self.headers["Range"]))
        mishap = server.mishaps.pop(0) if server.mishaps else None
        if isinstance(mishap, int) or path not in server.files:
            return self.send_error(mishap or 404)
        content = server.files[path]
        tag = f'"{hashlib.md5(content).hexdigest()}"'
        resumed = self.headers["Range"] and self.headers["If-Range"] == tag and mishap != "no range"
        start = int(self.headers["Range"][6:-1]) if resumed else 0
        self.send_response(206 if resumed else 200)
        self.send_header("ETag", tag)
        self.send_header("Content-Length", len(content) - start)
        if resumed:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        time.sleep(2 if mishap == "slow" else 0)
        self.wfile.write(content[start : start + 5000 if mishap == "cut" else None])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.files, server.mishaps, server.requests = {}, [], []
        monkeypatch.setenv("STITCHRL_D4RL_URL", f"{server.url}/origin")
        monkeypatch.setenv("STITCHRL_D4RL_MIRROR", f"{server.url}/mirror/")
        monkeypatch.setenv("STITCHRL_ATARI_URL", f"{server.url}/atari")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(download, "BACKOFF", 0.001)


def hopper_file(steps=300):
    random = np.random.default_rng(steps)
    observations, actions = random.normal(size=(steps, 11)), random.uniform(-1, 1, (steps, 3))
    arrays = rows(steps, observations=observations, actions=actions, terminals=[steps - 1])
    return save(arrays, "hdf5").read_bytes()


def cache():
    return Path(os.environ["STITCHRL_CACHE"])


def finished():
    return {path.name: path.read_bytes() for path in cache().rglob("[!.]*") if path.is_file()}


def test_a_name_is_downloaded_once_and_then_needs_no_network(cli, server):
    server.files[PATH] = hopper_file()
    for _ in range(2):
        summary = cli.json("inspect", NAME)
        assert (summary["steps"], summary["env"]) == (300, "stitchrl/Hopper-v2")
    assert server.requests == [(PATH, None)]
    assert finished() == {"hopper_medium-v1.hdf5": server.files[PATH]}


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("halfcheetah-medium-expert-v2", "origin/gym_mujoco_v2/halfcheetah_medium_expert-v2.hdf5"),
        ("ant-full-replay-v2", "origin/gym_mujoco_v2/ant_full_replay-v2.hdf5"),
        ("hopper-random-v0", "origin/gym_mujoco/hopper_random.hdf5"),
        ("hopper-medium-replay-v0", "origin/gym_mujoco/hopper_mixed.hdf5"),
        ("walker2d-medium-replay-v0", "origin/gym_mujoco/walker_mixed.hdf5"),
        ("pen-cloned-v1", "origin/hand_dapg_v1/pen-cloned-v1.hdf5"),
        ("qbert-medium-v0", "atari/Qbert/run_1-00010-of-00050"),
        ("ms-pacman-mixed-v4", "atari/MsPacman/run_5-00001-of-00050"),
        ("star-gunner-epoch-7-v1", "atari/StarGunner/run_2-00007-of-00049"),
    ],
)
def test_a_dead_source_is_named_with_its_address_and_status(cli, server, name, path):
    message = cli.refuses("inspect", name)
    assert f"error: {name}: the download failed ({server.url}/{path}: status 404" in message
    assert not finished()


def test_an_atari_shard(cli, server):
    server.files["/atari/Pong/run_1-00010-of-00050"] = shard()
    assert cli.json("inspect", "pong-medium-v0")["steps"] == 7


def test_a_cut_connection_resumes(cli, server):
    server.files[PATH], server.mishaps = hopper_file(), ["cut", 503, *["cut"] * 4]
    cli("inspect", NAME)
    assert [span for _, span in server.requests] == [
        None,
        *(f"bytes={start}-" for start in (5000, 5000, 10000, 15000, 20000, 25000)),
    ]
    assert finished() == {"hopper_medium-v1.hdf5": server.files[PATH]}


@pytest.mark.parametrize("meanwhile", ["nothing", "the file changes", "no range"])
def test_the_next_run_goes_on_from_a_part(cli, server, meanwhile):
    server.files[PATH], server.mishaps = hopper_file(), ["cut", 403]
    assert "status 403" in cli.refuses("inspect", NAME)
    assert not finished()
    if meanwhile == "the file changes":
        server.files[PATH] = hopper_file(400)
    server.mishaps = [meanwhile]
    cli("inspect", NAME)
    assert server.requests[-1] == (PATH, "bytes=5000-")
    assert finished() == {"hopper_medium-v1.hdf5": server.files[PATH]}
    assert not list(cache().rglob("*.partial"))


@pytest.mark.parametrize("origin", [None, PAGE, b"", b"Moved"])
def test_the_mirror_serves_where_the_origin_fails(cli, server, origin):
    if origin is not None:
        server.files[PATH] = origin
    server.files[MIRRORED] = hopper_file()
    assert cli.json("inspect", NAME)["steps"] == 300


def test_an_error_page_is_never_kept(cli, server):
    server.files = {PATH: PAGE, MIRRORED: PAGE, "/log.csv": PAGE}
    for data in (NAME, f"{server.url}/log.csv"):
        assert "is a web page, not data" in cli.refuses("inspect", data)
    assert not finished()


def test_a_checksum_is_checked_where_one_is_known(cli, server):
    content = server.files["/log"] = server.files["/mirror/hopper_medium-v2.hdf5"] = hopper_file()
    assert "of 152,756,557 bytes" in cli.refuses("inspect", "hopper-medium-v2")
    words = ["inspect", f"{server.url}/log", "--set"]
    assert "wrong checksum" in cli.refuses(*words, f"sha256={'a' * 64}")
    assert not finished()
    cli(*words, f"sha256={hashlib.sha256(content).hexdigest()}")


def test_a_full_disk_leaves_nothing_that_looks_finished(cli, server):
    server.files[PATH] = hopper_file()
    full = subprocess.run(
        ["stitchrl", "inspect", NAME],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert full.returncode == 2
    assert "Free some space" in full.stderr
    assert not finished()
    cli("inspect", NAME)
    assert server.requests[-1] == (PATH, "bytes=20000-")
    assert finished() == {"hopper_medium-v1.hdf5": server.files[PATH]}


def test_two_jobs_at_once_download_once(server):
    server.files[PATH], server.mishaps = hopper_file(), ["slow"]
    jobs = [
        subprocess.Popen(["stitchrl", "inspect", NAME], stdout=subprocess.DEVNULL) for _ in "ab"
    ]
    assert [job.wait() for job in jobs] == [0, 0]
    assert len(server.requests) == 1


def test_without_a_network_the_message_says_what_to_put_where(cli):
    path = cache() / "d4rl/hopper_medium-v1.hdf5"
    message = cli.refuses("inspect", NAME)
    assert "no connection" in message
    assert message.endswith(f"put it at {path}.\n")
    path.write_bytes(hopper_file())
    assert cli.json("inspect", NAME)["steps"] == 300
    path.write_bytes(hopper_file()[:9000])
    assert f"{path}: it is truncated" in cli.refuses("inspect", NAME)


def test_d4rls_own_folder_is_used_but_never_for_another_file(cli):
    folder = Path(os.environ["D4RL_DATASET_DIR"])
    folder.mkdir()
    for version in (1, 2):
        (folder / f"hopper_medium-v{version}.hdf5").write_bytes(hopper_file())
    assert cli.json("inspect", NAME)["steps"] == 300
    assert "is truncated, or another version" in cli.refuses("inspect", "hopper-medium-v2")
    cached = (folder / "hopper_medium-v2.hdf5").rename(cache() / "d4rl/hopper_medium-v2.hdf5")
    assert "Delete it to download it again" in cli.refuses("inspect", "hopper-medium-v2")
    assert cached.exists()


def test_a_failed_minari_download_leaves_no_dataset(cli, server, monkeypatch):
    pytest.importorskip("minari")
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    done = subprocess.run(
        ["stitchrl", "inspect", "minari:D4RL/door/human-v2"], capture_output=True, text=True
    )
    folder = Path(os.environ["MINARI_DATASETS_PATH"], "D4RL/door/human-v2")
    assert done.returncode == 2
    assert f"put its 'data' folder in {folder}" in done.stderr
    assert server.requests
    assert not folder.exists()
    assert "looks like" in cli.refuses("inspect", "minari:../../x-v0")


def test_a_study_downloads_and_keeps_a_urls_secrets_out_of_its_results(server, tmp_path):
    server.files[PATH] = server.files["/log.hdf5"] = hopper_file()
    url = server.url.replace("//", "//user:hunter2@") + "/log.hdf5?token=hunter2"
    tasks = {NAME: {"env": "Hopper-v4"}, "mine": {"data": url}}
    study = {"name": "tiny", "seeds": [1], "tasks": tasks, "methods": {"R": {"agent": "random"}}}
    project = Project(tmp_path / "project", study)
    assert "hunter2" not in project.snakemake()
    assert f"{NAME} is scored in Hopper-v4, in place of stitchrl/Hopper-v2" in project.output(
        "report.html"
    )
    results = [path for path in project.folder.glob("results/[!.]*/**/*") if path.is_file()]
    assert not any(b"hunter2" in path.read_bytes() for path in results)
