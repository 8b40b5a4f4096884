"""Kills, a full disk and a cancelled cluster job all end in the scores of an undisturbed study."""

import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import pytest
import slurm
from logs import rows, save
from project import SNAKEMAKE, Project

pytestmark = pytest.mark.slow
STUDY = {
    "name": "tiny",
    "seeds": [1, 2],
    "tasks": {
        "play": {"collect": {"steps": 400}, "env": "Pendulum-v1"},
        "log": {"data": "log.csv"},
    },
    "train": {"steps": 2000, "snapshot_every": 200, "batch_size": 16, "hidden": [8]},
    "evaluate": {"episodes": 2},
    "estimate": {"steps": 300},
    "video": False,
    "methods": {
        "SAC": {"agent": "sac", "per_task": {"play": {"online": {"after": 1500, "warmup": 100}}}}
    },
}
SCORES = "results/tiny/scores.csv"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def new_project(folder):
    project = Project(folder, STUDY)
    save(rows(200, timeouts=range(19, 200, 20)), "csv", folder / "log")
    return project


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    project = new_project(tmp_path_factory.mktemp("undisturbed"))
    project.snakemake(SCORES)
    return project.output("scores.csv")


def checkpoints(project):
    return list(project.folder.glob("results/.work/checkpoints/*/checkpoint.safetensors"))


def test_twenty_kills_lose_no_finished_run(tmp_path, undisturbed):
    project, moments, kills, groups = new_project(tmp_path / "killed"), random.Random(0), 0, []

    def files():
        return sum(len(names) for _, _, names in os.walk(project.folder / "results"))

    while kills < 20:
        finished = project.trained()
        with subprocess.Popen(
            [*SNAKEMAKE, SCORES], cwd=project.folder, start_new_session=True, **QUIET
        ) as live:
            groups.append(live.pid)
            if kills % 4:  # most kills wait for the start-up, so that they fall in real work
                time.sleep(2)
                before = files()
                slurm.wait_for(lambda: files() > before + 2 or live.poll() is not None)  # noqa: B023
            with suppress(subprocess.TimeoutExpired):
                live.wait(moments.uniform(0, 0.7 if kills % 4 else 3))
            if live.poll() is None:
                # Now and then Snakemake alone dies, and its jobs meet those of the next one.
                (os.kill if kills % 7 == 6 else os.killpg)(live.pid, signal.SIGKILL)
                kills += 1
        assert finished.items() <= project.trained().items()
        assert live.returncode in (0, -signal.SIGKILL)
        if live.returncode == 0:
            assert project.output("scores.csv") == undisturbed
            shutil.rmtree(project.folder / "results")
    project.snakemake(SCORES)
    assert project.output("scores.csv") == undisturbed
    for group in groups:
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)


def test_a_full_disk_loses_no_finished_run(tmp_path, undisturbed):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", disk], **QUIET
    ).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        project, filler = new_project(disk / "study"), disk / "filler"
        for moment in (lambda: checkpoints(project), project.trained):
            with subprocess.Popen(
                [*SNAKEMAKE, SCORES],
                cwd=project.folder,
                text=True,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            ) as live:
                slurm.wait_for(moment)
                finished = project.trained()
                with subprocess.Popen(
                    ["sh", "-c", f"while :; do cat /dev/zero >> {filler}; sleep 0.01; done"],
                    **QUIET,
                ) as filling:
                    try:
                        output = live.communicate(timeout=120)[0]
                    finally:
                        filling.kill()
            assert live.returncode
            assert "No space left on device" in output
            filler.unlink()
            assert finished.items() <= project.trained().items()
        finished = project.trained()
        project.snakemake(SCORES)
        assert finished.items() <= project.trained().items()
        assert project.output("scores.csv") == undisturbed
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.skipif(bool(slurm.why_not()), reason=slurm.why_not())
def test_a_job_that_slurm_cancels_resumes(tmp_path, monkeypatch, undisturbed):
    project = new_project(tmp_path / "cluster")
    quick = [
        "--slurm-init-seconds-before-status-checks",
        "2",
        "--seconds-between-status-checks",
        "1",
    ]
    words = ["snakemake", "--profile", "profiles/slurm", *quick]
    with (
        slurm.cluster(monkeypatch),
        (tmp_path / "output").open("w") as output,
        subprocess.Popen(words, cwd=project.folder, stdout=output, stderr=output) as live,
    ):
        try:
            slurm.wait_for(lambda: checkpoints(project) or live.poll() is not None)
            project.write("edited: while the jobs are queued")
            subprocess.run(["scancel", "--partition", "main", "--state", "running"], check=True)
            live.wait(300)
        finally:
            live.kill()
    assert live.returncode == 0, (tmp_path / "output").read_text()
    logs = project.folder.glob("results/.work/logs/train-*")
    assert any("resuming from step" in log.read_text() for log in logs)
    assert project.output("scores.csv") == undisturbed
    assert "Which policy to try" in project.output("report.html")
