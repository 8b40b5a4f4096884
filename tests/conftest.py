import contextlib
import io
import json
import os
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side
os.environ.update(DVC_NO_ANALYTICS="1", DVC_TEST="true")  # or DVC would call home
# For the commands that tests start: this environment's programs, and `toy_envs`.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")])
)


@pytest.fixture(scope="session")
def dead_address():
    """A loopback port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, dead_address):
    """No test sees the user's caches or a real server."""
    monkeypatch.chdir(tmp_path)
    for variable in ("STITCHRL_CACHE", "D4RL_DATASET_DIR", "MINARI_DATASETS_PATH"):
        monkeypatch.setenv(variable, str(tmp_path / variable.lower()))
    for variable in ("STITCHRL_D4RL_URL", "STITCHRL_D4RL_MIRROR", "STITCHRL_ATARI_URL"):
        monkeypatch.setenv(variable, dead_address)
    monkeypatch.setenv("HF_ENDPOINT", dead_address)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "dvc-site"))


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").exists():
        pytest.skip("needs the third-party sample files, in a folder `shared` beside the checkout")
    return SHARED


@dataclass
class Outcome:
    status: int
    out: str
    err: str


class CommandLine:
    """The `stitchrl` command, run in this process so that torch is imported once."""

    def run(self, *words):
        from stitchrl.cli import main

        out, err = io.StringIO(), io.StringIO()
        with (
            pytest.MonkeyPatch.context() as patch,
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            pytest.raises(SystemExit) as stop,
        ):
            patch.setattr(sys, "argv", ["stitchrl", *map(str, words)])
            main()
        return Outcome(stop.value.code, out.getvalue(), err.getvalue())

    def __call__(self, *words):
        outcome = self.run(*words)
        assert outcome.status == 0, outcome.err
        return outcome

    def json(self, *words):
        return json.loads(self(*words, "--json").out)

    def refuses(self, *words):
        outcome = self.run(*words)
        assert outcome.status == 2, outcome
        assert outcome.err.count("error: ") == 1
        return outcome.err


@pytest.fixture
def cli():
    return CommandLine()
