"""The lecture's studies. The tabular and bandit ones have exact answers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from project import ROOT

from stitchrl.demonstrations.bandit import pessimistic_policy
from stitchrl.demonstrations.schema import Bandit
from stitchrl.pipeline.jobs import Jobs
from stitchrl.pipeline.store import Store
from stitchrl.study.expand import read_study


def solved(path):
    jobs = Jobs(Store(Path("results")), read_study(path))
    jobs.scores()
    jobs.report()
    return jobs.folder


def test_q_learning_fails_on_unseen_actions_and_stitches():
    folder = solved(ROOT / "studies/lecture-tabular.yaml")
    returns = pd.read_csv(folder / "tables/returns.csv").set_index(["task", "method"])
    assert returns["earned"].tolist() == [-3, -3, -11, -2, -2, -6, -6, -2, -2, -2]
    assert returns["predicted"].dropna().tolist() == [-1, -2, -2, -2, -2, -2]
    q = pd.read_csv(folder / "tables/q_values.csv").groupby(["task", "method"])["q"].agg(list)
    assert q["Unseen actions", "Q-learning"] == [-1, -1, -1, 0, -3, 0]
    np.testing.assert_equal(
        q["Unseen actions", "Seen actions only"], [-2, -4, -1, np.nan, -3, np.nan]
    )
    assert q["Stitching", "Q-learning"] == [-2, -6, -5, -1]
    assert (folder / "report.html").read_text().count("<img") == 1
    assert (folder / "figures/returns.pdf").exists()


def test_only_relative_pessimism_never_falls_below_the_behaviour():
    folder = solved(ROOT / "studies/lecture-bandit.yaml")
    found = pd.read_csv(folder / "tables/bandit.csv")
    p = ((found["pessimism"].map({"Relative": 1, "Absolute": 3}) - found["beta"]) / 2).clip(0, 1)
    expected = np.column_stack([0.7 - 0.3 * p, p, 0 * p, (1 - p) / 2, (1 - p) / 2])
    np.testing.assert_allclose(found.iloc[:, 2:], expected, atol=1e-9)
    assert found.query("value < 0.5")[["pessimism", "beta"]].values.tolist() == [
        ["Absolute", beta] for beta in (0, 0.5, 1, 1.5)
    ]
    assert (folder / "figures/bandit.png").exists()


@given(st.integers(0, 1000), st.floats(0, 100))
def test_relative_pessimism_is_safe_wherever_the_truth_is_a_hypothesis(seed, beta):
    random = np.random.default_rng(seed)
    hypotheses, behaviour = random.random((5, 4)).tolist(), random.dirichlet(np.ones(4)).tolist()
    bandit = Bandit(rewards=hypotheses[0], behaviour=behaviour, hypotheses=hypotheses, beta=[0])
    gain = (pessimistic_policy(bandit, beta, relative=True) - behaviour) @ hypotheses[0]
    assert gain >= -1e-7


def problem(episodes=(["a"],), **moves):
    return {"tabular": {"p": {"moves": moves or {"S": {"a": ["G", 1]}}, "episodes": episodes}}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (problem(S={"a": ["T", 1]}, T={"a": ["S", 1]}), "is a loop"),
        (problem([["b"]]), "episode 1: S has no action 'b'"),
        (problem([["a", "a"]]), "G has no action 'a'. It is terminal."),
        (problem([[]]), "stops in S, which is not terminal"),
        (problem(S={"a": ["G", True]}), "should be a number"),
        ({"tabular": {"p": {"move": {}}}}, "Did you mean 'moves'?"),
        ({"bandit": None}, "fill in 'tabular' or 'bandit'"),
        (
            {"bandit": {"rewards": [1], "behaviour": [0.5], "hypotheses": [[1]], "beta": [0]}},
            "add up to 1",
        ),
    ],
)
def test_faults(cli, content, message):
    Path("s.yaml").write_text(json.dumps({"name": "s"} | content))
    assert message in cli.refuses("plan", "s.yaml")


def test_the_lectures_comparison_has_every_published_score_with_its_version(cli, shared):
    study = ROOT / "studies/lecture.yaml"
    assert len(cli.json("plan", study)["runs"]) == 10 * 27 * 3
    [layout] = read_study(study).layouts
    ours = {
        (own.method, own.task[:-3], round(layout.references[own.task].score(own.mean), 6))
        for own in layout.published
    }
    rows = pd.read_csv(shared / "published/lecture_scores.csv")
    rows = rows.query("table != 'glucose' and agent != 'Behavior'")
    assert ours == set(
        zip(rows["agent"], rows["dataset"].str.removesuffix("-v0"), rows["score"], strict=True)
    )
    assert {own.version for own in layout.published if own.method == "TD3+BC"} == {"v0"}
    assert all(own.version for own in layout.published)
