"""`stitchrl init`, and the tutorial that starts from it."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from logs import rows, save
from project import ROOT, Project

from stitchrl.study.expand import read_study


def agents(study):
    return {phase.agent for phase in read_study(Path(study)).phases.values()}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("dvc"), reason="needs DVC")
def test_a_new_folder_runs_through_dvc(cli):
    cli("init", "my study")
    project = Project(Path("my study").resolve())
    assert len(read_study(project.folder / "config.yaml").runs) == 9
    assert not list(project.folder.rglob("*.smk"))
    study = (project.folder / "config.yaml").read_text()
    study = re.sub(r"  CQL:.*", "", study).replace("30000", "400")
    project.write(f"{study}\nshorten: 0.002\nvideo: false")
    project.run("dvc", "repro")
    assert "iqm" in json.loads((project.folder / "latest/metrics.json").read_text())["BC"]


def test_snakemake_alone_runs_the_whole_study_under_each_profile(cli):
    cli("init", ".")
    project = Project(Path.cwd())
    assert project.planned_rules() >= {"collect", "train", "evaluate", "report"}
    planned = project.snakemake("-n", "--profile", "profiles/gpus")
    assert set(re.findall(r"rule (\w+):(?:\n .*)*gpu=1", planned)) == {"train"}


def test_the_study_fits_the_data(cli, monkeypatch):
    random = np.random.default_rng(0)
    log = save(
        rows(300, rewards=random.normal(0, 6000, 300), timeouts=[99, 199]), "csv", "a: #b's $(id)"
    )
    cli("init", "pump", "--data", log, "--set", "actions={low: 0, high: 100}")
    pd.DataFrame(
        {"Level <m>": random.random(300), "mode": random.integers(3, size=300), "reward": 1}
    ).to_csv("modes.csv", sep=";", index=False)
    assert "nothing is named obs*" in cli.refuses("init", "data", "--data", "modes.csv")
    assert not Path("data").exists()
    columns = "columns={observations: ['Level <m>'], actions: mode}"
    cli("init", "data", "--data", "modes.csv", "--set", columns)
    frames = random.integers(256, size=(20, 40, 40), dtype=np.uint8)
    cli("init", "camera", "--data", save(rows(20, observations=frames), "npz"))

    assert agents("pump/config.yaml") == {"bc", "td3bc", "iql", "cql"}
    assert "reward_scale: 0.0005" in Path("pump/config.yaml").read_text()
    assert agents("data/config.yaml") == {"bc", "cql", "bcq"}
    assert agents("camera/config.yaml") == {"bc"}
    for folder in ("pump", "data", "camera"):
        with monkeypatch.context() as patch:
            patch.chdir(folder)
            assert cli.json("plan")["runs"]


def test_nothing_of_the_users_is_overwritten(cli):
    Path(".gitignore").write_text("secrets")
    cli("init", ".")
    cli("init", ".")
    assert Path(".gitignore").read_text().splitlines()[:3] == [
        "secrets",
        "/.snakemake/",
        "/results",
    ]
    Path("config.yaml").write_text("mine")
    assert "config.yaml: it exists" in cli.refuses("init", ".")
    assert Path("config.yaml").read_text() == "mine"


@pytest.mark.slow
def test_the_tutorial():
    """Its commands as they are written, in one shell. The install is `.ci/run`'s."""
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    script = "".join(
        code if kind == "sh" else f"python - <<'END'\n{code}END\n" for kind, code in blocks
    )
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], text=True, capture_output=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    ranking = pd.read_csv("swing/results/swing/tables/ranking.csv")
    assert ranking["verdict"][0] == "recommended"
    assert float(done.stdout.splitlines()[-1].split()[0]) > -400  # the log's is about -1200
