"""`stitchrl report`: its numbers, its files, and its page in a real browser."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stitchrl.report.scores import read_scores

COLUMNS = ["method", "task", "seed", "step", "return"]
LABELS = ["<b>a</b>", "50%_x & y", "=1+1", "../x", "$(id) $^$", "_[a]|b\\", "α=2.5", "../X"]


def write(rows, **options):
    pd.DataFrame(rows, columns=COLUMNS).to_csv("scores.csv", index=False, **options)
    return "scores.csv"


def table(name):
    return pd.read_csv(f"out/tables/{name}.csv").set_index(["method", "task"])


def test_scores_are_normalised_unclipped_and_never_the_best_snapshot(cli):
    curves = {"known": [0, 1605, 0, 3555], "unknown": [20, 90, 95, 60], "flat": [1, 1, 1, 1]}
    path = write(
        [
            ("A", task, 1, 10 * (n + 1), each)
            for task in curves
            for n, each in enumerate(curves[task])
        ]
    )
    outcome = cli(
        "report", path, "--out", "out", "--reference", "known=-20,3230", "--reference", "flat=1,1"
    )
    assert table("final_raw")["mean"].tolist() == [3555, 60, 1]
    assert table("midpoint_raw")["mean"].tolist() == [1605, 90, 1]
    assert table("final_normalised")["mean"].tolist() == [110]
    assert table("midpoint_normalised")["mean"].tolist() == [50]
    assert Path("out/summary.csv").read_text() == (
        "method,metric,estimate,low,high\nA,iqm,110,,\nA,mean,110,,\nA,median,110,,\n"
    )
    assert json.loads(Path("out/metrics.json").read_text())["A"]["iqm"] == 110
    for text in (outcome.err, Path("out/report.html").read_text()):
        assert "no reference scores for unknown, flat" in text
        assert "One seed gives no interval" in text

    # With no reference at all, raw returns serve, and the normalised tables must not linger.
    Path("out/tables/datasets.tex").write_text("the user's own")
    assert "raw returns are used" in cli("report", path, "--out", "out").err
    assert pd.read_csv("out/summary.csv")["estimate"][2] == 60
    assert not list(Path("out/tables").glob("*normalised*"))
    assert Path("out/tables/datasets.tex").exists()


def test_a_run_that_stops_early_is_named_and_is_neither_final_nor_zero(cli):
    rows = [("A", "t", seed, step, seed) for seed in range(1, 6) for step in (200, 500, 600, 1000)]
    outcome = cli("report", write(rows[:-1]), "--out", "out")
    assert table("final_raw").values.tolist() == [
        [1000, 2.5, pytest.approx(np.std([1, 2, 3, 4], ddof=1)), 4, 5]
    ]
    assert table("midpoint_raw")[["step", "mean", "runs"]].values.tolist() == [[500, 3, 5]]
    assert table("curves")["runs"].tolist() == [5, 5, 5, 4]
    assert "2.50 ± 1.29 (4 of 5)" in Path("out/tables/final_raw.md").read_text()
    assert "A †" in Path("out/tables/aggregates.md").read_text()
    assert "A on t, seed 5, stops early, at step 600" in outcome.err


def test_methods_of_unequal_length_or_seeds_are_pointed_out(cli):
    rows = [("A", "t", 1, 1000, 1), ("A", "t", 2, 1000, 2), ("B", "t", 1, 500, 3)]
    notes = cli("report", write(rows), "--out", "out").err
    assert "B ends at step 500 on t, where other methods go on" in notes
    assert "from 1 to 2 seeds" in notes


def test_a_table_in_which_every_run_failed(cli):
    Path("scores.csv").write_text("method,task,seed,step,return,status\nA,t,1,5,,failed\n")
    assert "failed at step 5" in cli("report", "scores.csv", "--out", "out").err
    assert "– (0 of 1)" in Path("out/tables/final_raw.md").read_text()


def test_real_learning_curves(cli, shared):
    curves = pd.read_csv(shared / "published/d3rlpy_curves.csv")
    curves[curves["dataset"].str.startswith("hopper-medium-v")].to_csv("curves.csv", index=False)
    cli("report", "curves.csv", "--out", "out", "--interval", "percentile", "--baseline", "CQL")
    final = table("final_raw")
    for cell, (mean, std) in {
        ("CQL", "hopper-medium-v0"): (1608.8, 647.7),
        ("DT", "hopper-medium-v2"): (1944.3, 75.9),
    }.items():
        assert final.loc[cell, "mean"] == pytest.approx(mean, abs=0.06)
        assert final.loc[cell, "std"] == pytest.approx(std * np.sqrt(10 / 9), abs=0.06)
    normalised = table("final_normalised").loc[("CQL", "hopper-medium-v0"), "mean"]
    assert normalised == pytest.approx(100 * (1608.8 + 20.272305) / 3254.572305, abs=0.01)


FRAME = pd.DataFrame(
    [(m, "t", s, n, 1000.25 * s - n) for m in ("A, b", "NA") for s in (1, 2) for n in (500, 1000)],
    columns=COLUMNS,
)
CLEAN = FRAME.to_csv(index=False)


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_csv(index=False, sep=";", decimal=","),
        FRAME.iloc[:, ::-1].to_csv(sep="\t"),
        FRAME.astype({"seed": float, "step": float}).to_csv(index=False),
        FRAME.rename(columns=lambda name: f" {name.title()} ").to_csv(index=False),
        "\ufeffMy scores, May\r\n\r\n" + CLEAN.replace("\n", "\r\n,,,,\r\n"),
        CLEAN.replace(",t,", ", t ,"),
    ],
)
def test_a_score_table_as_people_save_it(text):
    Path("clean.csv").write_text(CLEAN)
    Path("saved.csv").write_bytes(text.encode())
    clean = read_scores(Path("clean.csv"))
    assert clean["return"].tolist() == FRAME["return"].tolist()
    pd.testing.assert_frame_equal(read_scores(Path("saved.csv")), clean)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("return", "score"), "no column is named 'return'"),
        (
            CLEAN.replace(",1000,", ",1.000,"),
            "line 3 (row 1): the step '1.000' is not a plain whole number",
        ),
        (CLEAN.replace(",1000,", ",1k,"), "'1k' is not a number"),
        (CLEAN.replace("500.25", ""), "line 2 (row 0): the return is missing"),
        (CLEAN.replace("\nNA", "\n", 1), "line 6 (row 4): the method is empty"),
        (
            CLEAN.replace("\nNA,t,2,500", "\nNa,t,2,500"),
            "line 8 (row 6): the method 'Na' is spelt another",
        ),
        (CLEAN.replace("A, b", "A\nb"), "line 2 (row 0): the method holds a control character"),
        (CLEAN + "NA,t,2,500,3\n", "line 10 (row 8): 'NA' on 't' already has a score for seed 2"),
        (FRAME.assign(status="crashed").to_csv(index=False), "'crashed' is no status"),
        (FRAME.assign(kind=["rollout", "estimate"] * 4).to_csv(index=False), "different scales"),
        (CLEAN.splitlines()[0], "a header but no scores"),
    ],
)
def test_a_doubtful_score_table_is_refused(cli, text, message):
    Path("scores.csv").write_text(text)
    assert message in cli.refuses("report", "scores.csv", "--out", "out")
    assert not Path("out").exists()


@pytest.fixture
def awkward_report(cli):
    random = np.random.default_rng(0)
    tasks = ["hopper-medium-v2", "<i>t</i> #1"]
    rows = [
        (m, t, s, n, random.normal(900, 99))
        for m in LABELS
        for t in tasks
        for s in (1, 2, 3)
        for n in (1, 2)
    ]
    cli("report", write(rows), "--out", "out")
    assert pd.read_csv("out/summary.csv")["method"].unique()[2] == "'=1+1"
    return Path("out").resolve()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_the_page_stands_alone_in_a_browser_and_labels_stay_text(awkward_report):
    playwright = pytest.importorskip("playwright.sync_api")
    alone = Path(shutil.copy(awkward_report / "report.html", "alone.html")).resolve()
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 390, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(alone.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
        assert page.locator("#table-final_raw tbody th").all_inner_texts() == LABELS
        assert page.locator("main i, table b").count() == 0
        drawn = page.locator("img").evaluate_all(
            "images => images.map(each => each.naturalWidth > 0)"
        )
        assert drawn == [True] * 4
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    for name in ("curves", "intervals", "improvement", "profiles"):
        assert (awkward_report / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_tables_compile(awkward_report):
    tables = sorted(awkward_report.glob("tables/*.tex"))
    assert len(tables) == 6
    body = "".join(path.read_text() for path in tables)
    assert r"50\%\_x \& y" in body
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stdout[-2000:]
