"""The thesis's studies: every label, its settings, and its tables."""

import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from project import ROOT, Project
from ruamel.yaml import YAML

from stitchrl.study.expand import read_study
from stitchrl.study.inherit import merge
from stitchrl.study.methods import spelt_out

STUDIES = ROOT / "studies"
RAW = pd.read_csv(STUDIES / "published/thesis.csv", dtype={"table": str})
SUITES = {
    "mujoco": RAW[RAW["task"].str.contains("-v2")],
    "atari": RAW[~RAW["task"].str.contains("-v2")],
}
FIGURES = {
    "mujoco": "5.1 5.3 5.4 5.5 5.6 5.8 5.9 5.10 5.11 5.12 5.13 5.15 5.16 A.2 A.3 A.9",
    "atari": "5.2 5.7 5.14 5.17 5.18 A.1 A.4 A.5 A.6 A.7 A.8",
}


@pytest.mark.parametrize(
    ("suite", "trained", "same"),
    [
        ("mujoco", 549, [("CQL", "CQL, alpha=5.0")]),
        ("atari", 504, [("CQL", "CQL, alpha=4.0"), ("Online DQN", "Online DQN, u_i=1")]),
    ],
)
def test_the_plan_has_every_published_label(cli, suite, trained, same):
    runs = pd.DataFrame(cli.json("plan", STUDIES / f"thesis-{suite}.yaml")["runs"])
    planned = runs.groupby(["method", "task"])
    for cell, steps in SUITES[suite].groupby(["agent", "task"])["step"].max().items():
        steps = {"Random": 0, "Online DQN, online_steps=4M": 4_000_000}.get(cell[0], steps)
        own = planned.get_group(cell)
        assert (own["seed"].tolist(), set(own["steps"])) == ([42, 2509, 3333], {steps})
    assert runs.loc[runs["method"] != "Random", "id"].nunique() == trained
    labels = runs.groupby("id")["method"].agg(tuple)
    assert {each for each in labels if len(each) > 1} == set(same)


def settings_of(label, suite):
    """What a label's tokens ask for, by the thesis's own key to them."""
    words = [token for token in label.split(", ") if "=" not in token]
    numbers = {key: float(value) for key, value in re.findall(r"(\w+)=([\d.]+)", label)}
    critics, alpha = (2, 5.0) if suite == "mujoco" else (1, 4.0)
    wanted = {"alpha": numbers.get("alpha", alpha) / critics}

    kinds = {
        "Amp": "amplitude",
        "GN": "gaussian",
        "Crop": "crop",
        "Shift": "shift",
        "Cut": "cutout",
    }
    augment = next((kinds[word] for word in words if word in kinds), None)
    wanted["augment.kind"] = augment
    if augment:
        usual = {"p_aug": 1, "k_aug": 1, "min": 0.8, "max": 1.2} | (
            {"sigma": 1} if "GN" in words else {}
        )
        wanted |= {f"augment.{key}": numbers.get(key, value) for key, value in usual.items()}
        wanted |= {f"augment.{key}": key in words for key in ("same", "no_c_aug")}

    ssl = wanted["ssl.kind"] = words[0].lower() if words[0] in ("CURL", "SPR", "SGI") else None
    if ssl:
        norms = {"LN": "layer", "BN": "batch", "Re-norm": "min_max"}
        wanted["ssl.normalise"] = norms.get(words[-1], "none")
        wanted["ssl.momentum"] = 1 if ssl == "spr" and augment else 0.01
        wanted["ssl.pretrain_steps"] = 2_500_000 if ssl == "sgi" else None
    wanted["hidden"] = [256] * 3 if suite == "mujoco" else [256 if ssl else 512]

    wanted["online.after"] = (
        {"mujoco": 150_000, "atari": 750_000}[suite] if "Off-on" in words else None
    )
    if "Off-on" in words:
        wanted["online.alpha"] = numbers.get("on_alpha", 0) / critics
        wanted["online.target_gap"] = 2 if "alpha_lr" in numbers else None
        schedules = {
            "zero_after": (0, 10_000),
            "half_every": (0.5, 10_000),
            "decay_every": (0.99, 1),
        }
        found = [(f, numbers[key] * unit) for key, (f, unit) in schedules.items() if key in numbers]
        [(wanted["online.alpha_decay"], wanted["online.alpha_decay_every"])] = found or [
            (None, None)
        ]
    return wanted


@pytest.mark.parametrize(
    ("suite", "variants", "pretrainings"), [("mujoco", 59, 4), ("atari", 38, 0)]
)
def test_each_variant_is_what_its_label_says_and_shared_phases_train_once(
    suite, variants, pretrainings
):
    plan = read_study(STUDIES / f"thesis-{suite}.yaml")
    cql = {
        run.method: plan.phases[run.id] for run in plan.runs if plan.phases[run.id].agent == "cql"
    }
    assert len(cql) == variants
    for label, phase in cql.items():
        wanted, found = settings_of(label, suite), pd.json_normalize(phase.settings).iloc[0]
        assert {key: found.get(key) for key in wanted} == wanted, label

    parents = {phase.parent for phase in plan.phases.values() if phase.parent}
    each = len(plan.tasks) * 3
    assert Counter(plan.phases[parent].agent for parent in parents) == Counter(
        cql=each, sgi=pretrainings * each
    )


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("published"), "")
    project.snakemake("--configfile", STUDIES / "thesis-published.yaml")
    assert not project.trained()
    return project.folder / "results/thesis-published"


def cells(folder, expected, column):
    tables = [
        pd.read_csv(folder / f"tables/{name}.csv").assign(table=name)
        for name in set(expected["table"])
    ]
    ours = pd.concat(tables).set_index(["table", "method", "task", "step"])[column]
    return ours[pd.MultiIndex.from_frame(expected[["table", "agent", "task", "step"]])].to_numpy()


def test_the_published_study_gives_the_raw_tables_and_says_whose_they_are(published):
    for column in ("mean", "std"):
        assert cells(published, RAW, column) == pytest.approx(RAW[column], nan_ok=True)
    tables = list(published.glob("tables/[5A]*"))
    assert len(tables) == 3 * 23
    assert all("Published in Schmied 2022" in path.read_text() for path in tables)
    assert not (published / "figures").exists()
    assert pd.read_csv(published / "summary.csv").empty
    assert "<img" not in (published / "report.html").read_text()


def test_the_published_study_gives_the_normalised_tables(published, shared):
    expected = pd.read_csv(shared / "published/thesis_normalized.csv", dtype={"table": str})
    assert cells(published, expected, "score") == pytest.approx(expected["score"], abs=0.3)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_published_tables_compile_and_fit_a_page(published):
    body = "".join(path.read_text() for path in sorted(published.glob("tables/*.tex")))
    start = (
        r"\documentclass[a4paper]{article}\usepackage[margin=2cm]{geometry}\usepackage{booktabs}"
    )
    Path("paper.tex").write_text(rf"{start}\begin{{document}}{body}\end{{document}}")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.search("Overfull|too large", done.stdout)
    assert r"\numberline {A.21}" in Path("paper.aux").read_text()


ONE_OF_EACH = {
    "mujoco": [
        "Online SAC",
        "GN, p_aug=0.5, same",
        "CURL, Amp, same, BN",
        "SGI, Amp, same, Re-norm",
        "Off-on, on_alpha=5.0, alpha_lr=0.0001",
    ],
    "atari": [
        "Online DQN",
        "Crop, k_aug=2, same, no_c_aug",
        "SPR, Crop, same, Re-norm",
        "Off-on, on_alpha=4.0, zero_after=10",
    ],
}


@pytest.mark.parametrize("suite", ONE_OF_EACH)
def test_a_trial_of_the_thesis_through_snakemake(suite, tmp_path):
    """The real study, with one variant of each kind, one seed, small batches and short games."""
    if suite == "atari":
        pytest.importorskip("ale_py")
    study = YAML(typ="safe", pure=True).load(STUDIES / f"thesis-{suite}.yaml")

    def resolved(label):
        own = dict(study["methods"][label])
        return merge(resolved(own.pop("like")) if "like" in own else {}, spelt_out(own))

    kept = ["Random", *ONE_OF_EACH[suite]]
    study["methods"] = {label: resolved(label) for label in kept}
    study |= {"baseline": kept[2], "seeds": [42], "tables": {"A.7": {"show": "both"}}}
    study["figures"] = {"5.10": {"best": 2}, "5.11": {"show": "intervals", "improvement": True}}
    study["published"]["file"] = "published.csv"
    RAW[RAW["table"] != "A.1"].to_csv(tmp_path / "published.csv")
    study["train"]["batch_size"] = 4
    if suite == "atari":
        study["tasks"]["Pong"]["env_options"]["max_episode_steps"] = 100
    else:
        study["tasks"] = ["hopper-medium-v2"]
    project = Project(tmp_path, study)
    project.snakemake("--config", "shorten=0.000004", "local=300")

    folder = tmp_path / f"results/thesis-{suite}-local-shortened"
    scores = pd.read_csv(folder / "scores.csv")
    assert set(scores["task"]) == {
        "pong-medium-local" if suite == "atari" else "hopper-medium-local"
    }
    assert set(scores["status"]) == {"shortened"}
    assert scores.groupby("method")["step"].max().to_dict() == dict.fromkeys(kept, 10) | {
        "Random": 0
    }
    for phase in project.trained():
        log = (tmp_path / "results/runs" / phase / "log.csv").read_text()
        assert ("_loss" in log) == (project.record(phase)["agent"] != "random")

    stamp = "A trial: shortened to 0.0004% of the steps, on local stand-ins for the data."
    assert all(
        stamp in (folder / f"tables/A.7.{kind}").read_text().replace("\\", "")
        for kind in ("csv", "md", "tex")
    )
    assert {path.name for path in folder.glob("figures/*.pdf")} == {"5.10.pdf", "5.11.pdf"}
    beside = pd.read_csv(folder / "tables/beside_published.csv").set_index(["method", "at"])
    assert (
        beside.loc[(kept[1], "final"), "published_mean"] == {"mujoco": 1825.0, "atari": 20.9}[suite]
    )
    assert ("Breakout, QBert, Seaquest" in (folder / "report.html").read_text()) == (
        suite == "atari"
    )


@pytest.mark.parametrize("suite", SUITES)
def test_every_table_and_figure_is_declared_with_the_published_rows(suite):
    [layout] = read_study(STUDIES / f"thesis-{suite}.yaml").layouts
    assert list(layout.figures) == FIGURES[suite].split()
    for name, rows in SUITES[suite].groupby("table"):
        table = layout.tables[name]
        assert list(map(table.caption_of, table.methods)) == list(rows["agent"].unique())
