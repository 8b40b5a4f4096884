"""Looking at a study while it runs: curves, `plan`, the report so far, and videos."""

import io
import sys
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock
from packs import interrupted_at
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from stitchrl.pipeline.store import Store
from studies import STUDY, plan_of, run

LABELS = ["<b>a</b>", "50%_x & y", "=1+1", "../x", "$(id)"]


def scalars(folder, tag):
    return {each.step: each.value for each in EventAccumulator(str(folder)).Reload().Scalars(tag)}


def test_tensorboard_shows_training_as_it_goes_and_labels_stay_in_their_folder():
    keys = {"methods": {label: {"agent": "bc"} for label in LABELS}, "seeds": [1]}
    with interrupted_at(4):
        run(**keys)
    folders = list(Path("results/s/tensorboard/t").glob("*/seed-1-*"))
    assert len(folders) == len(LABELS)
    jobs = run(**keys)
    log = pd.read_csv(jobs.store.phase(jobs.plan.runs[0].id) / "log.csv", index_col="step")
    scores = pd.read_csv("results/s/scores.csv").groupby("step")["return"].first()
    for folder in folders:
        assert scalars(folder, "bc_loss") == pytest.approx(log["bc_loss"].to_dict())
        assert scalars(folder, "return") == pytest.approx(scores.to_dict())
    assert not list(Path().rglob("wandb"))


def test_wandb_is_used_when_asked_for(monkeypatch, dead_address):
    wandb = pytest.importorskip("wandb")
    settings = {"MODE": "offline", "ERROR_REPORTING": "false", "BASE_URL": dead_address}
    for name, value in (settings | dict.fromkeys(["CACHE_DIR", "CONFIG_DIR"], "own")).items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    jobs = run(methods={"BC": {"agent": "bc"}}, wandb={"project": "pumps"})
    wandb.teardown()
    for each in jobs.plan.runs:
        files = Path("results/.work/wandb").glob(f"offline-run-*/run-{each.id}.wandb")
        written = b"".join(file.read_bytes() for file in files)
        for text in ("pumps", f"BC, t, seed {each.seed}", "bc_loss", "return"):
            assert text.encode() in written


def test_a_missing_wandb_is_named_before_any_job(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    plan_of(wandb={"project": "pumps"})
    assert "'wandb' extra" in cli.refuses("plan", "s.yaml")


def test_an_unfinished_study_is_planned_and_reported_with_its_gaps(cli):
    methods = {"BC": {"agent": "bc"}, "Overflow": {"agent": "td3bc", "reward_scale": 1e30}}
    plan_of(methods=methods)
    cli("report", "s.yaml", "--out", "now")
    assert "Unfinished: 4 of 4 runs are missing." in Path("now/report.html").read_text()

    run(methods=methods)
    plan = plan_of(methods=methods | {"SAC": {"agent": "sac"}}, seeds=[1, 2, 3])
    with FileLock(Store(Path("results")).lock(plan.runs[-1].id)):
        lines = cli("plan", "s.yaml", "--no-measure").out.splitlines()
    assert lines[-1] == "9 runs: 2 done, 1 running, 2 failed, 4 to do"
    assert lines[3].split() == ["SAC", "t", "10", "-", "3", "-", "1,2"]
    assert not any(each["running"] for each in cli.json("plan", "s.yaml")["runs"])

    cli("report", "s.yaml", "--out", "now")
    assert "(2 of 3)" in Path("now/tables/final_raw.md").read_text()
    assert "Unfinished: 5 of 9 runs" in Path("now/tables/final_raw.tex").read_text()
    page = Path("now/report.html").read_text()
    assert "SAC is not finished on t (seeds 1, 2, 3)." in page
    assert "BC †" in page
    Path("deploy/best").mkdir(parents=True)
    assert "best: it is not from a study's report" in cli.refuses(
        "report", "s.yaml", "--out", "deploy"
    )
    Path("now/best/mine.safetensors").touch()
    cli("report", "s.yaml", "--out", "now")
    assert Path("now/best/mine.safetensors").exists()
    assert "finished study" in cli.refuses("report", "s.yaml", "--out", "results/s")


def test_the_estimate_of_disk_is_near_what_is_written_and_time_follows_the_work(cli):
    methods = {
        "A": {"agent": "sac", "online": {"after": 5, "warmup": 1}},
        "B": {"agent": "brac", "warmup": 1, "behaviour_steps": 5},
    }
    keys = {"methods": methods, "train": STUDY["train"] | {"hidden": [128, 128]}}
    plan_of(**keys)
    found = cli.json("plan", "s.yaml", "--measure")["estimate"]
    assert found["seconds"].keys() == {"collect", "train", "evaluate"}
    assert 0 < found["longest_job_seconds"] < sum(found["seconds"].values())
    run(**keys)
    written = sum(path.stat().st_size for path in Path("results/runs").rglob("*.*"))
    assert found["disk_bytes"] == pytest.approx(written, rel=0.1)
    assert "Left to do" not in cli("plan", "s.yaml").out


def test_the_best_policy_is_filmed_where_the_environment_renders():
    tasks = {
        "../x": {
            "collect": {"steps": 50},
            "env": "Pendulum-v1",
            "env_options": {"max_episode_steps": 20},
        }
    }
    jobs = run(tasks=tasks | STUDY["tasks"], methods={"BC": {"agent": "bc"}}, video=True)
    jobs.report()
    [file] = Path("results/s/best").glob("*.gif")
    assert Image.open(io.BytesIO(file.read_bytes())).n_frames == 10
    page = Path("results/s/report.html").read_text()
    assert page.count("data:image/gif") == 1
    assert "There is no video: toy_envs:Reach-v0 does not render" in page
    finals = pd.read_csv("results/s/scores.csv").query("task == 't' and step == 10")
    best = finals.loc[finals["return"].idxmax(), "seed"]
    [chosen] = [each for each in jobs.plan.runs if (each.task, each.seed) == ("t", best)]
    assert (
        Path("results/s/best/t.safetensors").read_bytes()
        == jobs.store.snapshot(chosen.id, 10).read_bytes()
    )
