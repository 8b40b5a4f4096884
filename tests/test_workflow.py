"""Whole studies through Snakemake and DVC."""

import copy
import json
import os
import shutil
import signal
import subprocess
import time

import pandas as pd
import pytest
from project import SNAKEMAKE, Project

STUDY = {
    "name": "tiny",
    "seeds": [1, 2],
    "tasks": {"log": {"data": "log.csv", "env": "Pendulum-v1"}},
    "train": {"steps": 40, "snapshot_every": 20, "batch_size": 16, "hidden": [8]},
    "evaluate": {"episodes": 1},
    "video": False,
    "methods": {"BC": {"agent": "bc"}, "TD3+BC": {"agent": "td3bc"}},
}


def changed(**keys):
    return copy.deepcopy(STUDY) | keys


@pytest.fixture
def project(tmp_path, cli):
    project = Project(tmp_path / "a folder", STUDY)
    log = project.folder / "log.csv"
    cli("collect", "--policy", "random", "--env", "Pendulum-v1", "--steps", 400, "--out", log)
    return project


def test_only_what_changed_is_done_again(project):
    project.snakemake()
    first, scores = project.trained(), project.output("scores.csv")
    assert len(first) == 4
    assert scores.startswith(
        "method,task,seed,step,return,kind,status,predicted_value,true_value\nBC,log,1,20,-"
    )
    assert len(scores.splitlines()) == 1 + 2 * 2 * 2
    assert "Nothing to be done" in project.snakemake()

    os.utime(project.folder / "log.csv")
    project.write("# a comment\n" + json.dumps(STUDY, indent=4))
    assert project.planned_rules() == set()

    methods = {"Cloning": {"agent": "bc"}, "TD3+BC": {"agent": "td3bc", "alpha": 2.5}}
    project.write(changed(methods=methods, evaluate={"episodes": 2}))
    assert project.planned_rules() == {"evaluate", "scores", "report", "all"}

    project.write(changed(methods=methods, seeds=[1, 2, 3]))
    project.snakemake()
    grown = project.trained()
    assert first.items() <= grown.items()
    assert [project.record(phase)["seed"] for phase in grown.keys() - first] == [3, 3]
    assert set(scores.replace("\nBC,", "\nCloning,").splitlines()) < set(
        project.output("scores.csv").splitlines()
    )

    # Back to the first study, whose runs are all there but one.
    lost = next(iter(first))
    shutil.rmtree(project.folder / "results/runs" / lost)
    project.write(STUDY)
    project.snakemake()
    assert [phase for phase, time in project.trained().items() if time != grown[phase]] == [lost]
    assert set(pd.read_csv(project.folder / "results/tiny/summary.csv")["method"]) == {
        "BC",
        "TD3+BC",
    }

    log = project.folder / "log.csv"
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:-1]))
    assert project.planned_rules() >= {"prepare", "train"}
    runs = json.loads(project.run("stitchrl", "plan", "config.yaml", "--json"))["runs"]
    assert not any(run["done"] for run in runs)


def test_a_killed_study_goes_on_to_the_same_bytes(project, tmp_path):
    study = changed(methods={"TD3+BC": {"agent": "td3bc", "steps": 1500, "snapshot_every": 300}})
    project.write(study)
    undisturbed = Project(shutil.copytree(project.folder, tmp_path / "undisturbed"))
    undisturbed.snakemake()

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(SNAKEMAKE, cwd=project.folder, start_new_session=True, **quiet) as live:
        try:
            while not list(project.folder.glob("results/.work/checkpoints/*/checkpoint.*")):
                assert live.poll() is None
                time.sleep(0.02)
            os.killpg(live.pid, signal.SIGSTOP)
            sharing = Project(tmp_path / "sharing", study)
            shutil.copy(project.folder / "log.csv", sharing.folder)
            (sharing.folder / "results").symlink_to(project.folder / "results")
            for second in (project, sharing):
                refusal = second.snakemake(status=2)
                assert f"already running here ('tiny', process {live.pid}" in refusal
        finally:
            os.killpg(live.pid, signal.SIGKILL)
    assert not project.trained()

    assert "resuming from step" in project.snakemake()
    assert project.output("scores.csv") == undisturbed.output("scores.csv")
    for phase in project.trained():
        for name in ("log.csv", "state.safetensors"):
            ours, theirs = (
                each.folder / "results/runs" / phase / name for each in (project, undisturbed)
            )
            assert ours.read_bytes() == theirs.read_bytes()
    assert not list(project.folder.glob("results/.work/checkpoints/*"))


@pytest.mark.skipif(not shutil.which("dvc"), reason="needs DVC")
def test_a_clone_pulls_from_dvc_and_trains_nothing(project, tmp_path):
    project.write(changed(methods={"BC": {"agent": "bc"}}), "other.yaml")
    (project.folder / "params.yaml").write_text("study: other.yaml\ncores: 2\n")
    project.run("git", "init", "-q")
    project.run("dvc", "init", "-q")
    project.run("dvc", "config", "core.check_update", "false")
    project.run("dvc", "remote", "add", "-d", "local", str(tmp_path / "remote"))
    project.run("dvc", "repro")
    project.run("dvc", "push")
    project.run("git", "add", "-A")
    project.run(
        "git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-qm."
    )

    project.run("git", "clone", "-q", ".", str(tmp_path / "clone"))
    clone = Project(tmp_path / "clone")
    clone.run("dvc", "pull")
    pulled = clone.trained()
    assert pulled.keys() == project.trained().keys()
    assert len(pulled) == 2
    assert not (clone.folder / "results/.work").exists()
    assert "rule train" not in clone.run("dvc", "repro", "-f")
    assert clone.trained() == pulled
    lost, kept = pulled
    shutil.rmtree(clone.folder / "results/runs" / lost)
    clone.run("dvc", "repro")
    assert clone.trained()[kept] == pulled[kept]
    assert clone.trained()[lost] != pulled[lost]
    assert clone.output("scores.csv") == project.output("scores.csv")
    assert "BC.iqm" in clone.run("dvc", "metrics", "show")
    assert "seeds" in clone.run("dvc", "params", "diff", "--all")
    assert '"task": "log"' in clone.run("dvc", "plots", "show", "--json")


def test_a_fault_stops_the_study_before_any_job(project):
    project.write(
        "name: tiny\ntasks: [hopper-medium-v2]\nmethods:\n  BC: {agent: cqll}\n", "s.yaml"
    )
    assert project.snakemake("--configfile", "s.yaml", status=2).splitlines()[-1] == (
        "error: s.yaml: line 4: methods.BC.agent: unknown agent 'cqll'. Did you mean 'cql'?"
    )
    project.write("name: tiny\n\ttasks: []", "s.yaml")
    assert "line 2: not valid YAML: a tab" in project.snakemake(
        "--config", "study=s.yaml", status=2
    )
    project.write(changed(tasks={**STUDY["tasks"], "hopper-medium-v2": {}}), "s.yaml")
    assert (
        "the download failed"
        in project.snakemake("--config", "study=s.yaml", status=2).splitlines()[-1]
    )
    assert not project.trained()
    shutil.rmtree(project.folder / "results")

    log = project.folder / "log.csv"
    log.write_text(log.read_text().replace("false", "maybe", 1))
    message = project.snakemake(status=2)
    assert "log.csv: column 'terminal', line 2 (row 0): 'maybe' is not a number" in message
    assert "Traceback" not in message
    assert not (project.folder / "results/data").exists()


def test_collected_data_phases_failures_and_a_task_without_a_simulator(project):
    online = {"after": 20, "warmup": 5}
    study = changed(
        name="other",
        tasks={
            "play": {"collect": {"steps": 400}, "env": "Pendulum-v1"},
            "blind": {"data": "log.csv", "holdout": 0},
        },
        methods={
            "=$(id) <b>": {"agent": "td3bc"},
            "Overflow": {"like": "=$(id) <b>", "reward_scale": 1e30},
            "Tuned": {"agent": "sac", "per_task": {"play": {"online": online}}},
        },
    )
    project.write(study, "other.yaml")
    project.snakemake("--configfile", "other.yaml", "--config", "seeds=[5]")
    assert not (project.folder / "results/tiny").exists()
    scores = pd.read_csv(project.folder / "results/other/scores.csv")
    assert scores[["method", "task", "seed", "step", "status"]].values.tolist() == [
        ["'=$(id) <b>", "play", 5, 20, "ok"],
        ["'=$(id) <b>", "play", 5, 40, "ok"],
        ["Overflow", "play", 5, 1, "failed"],
        ["Tuned", "play", 5, 20, "ok"],
        ["Tuned", "play", 5, 40, "ok"],
    ]
    page = project.output("report.html", "other")
    assert "Overflow on play, seed 5: td_loss is not finite at step 1." in page
    assert "blind has no environment" in page
    assert "=$(id) &lt;b&gt;" in page
    for task in json.loads(project.output("study.json", "other"))["tasks"].values():
        assert task["data_hash"] in page

    # The same name, and other rows: what a changed simulator or a replaced download would give.
    for record in project.folder.glob("results/data/*/dataset.json"):
        record.write_text(json.dumps(json.loads(record.read_text()) | {"content_hash": "0" * 64}))
    output = project.snakemake("--configfile", "other.yaml", "--config", "seeds=[5,6]", status=2)
    assert "the data is not what it was" in output.splitlines()[-1]
