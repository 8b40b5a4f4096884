"""What a study declares for its report, its published scores, trials and pruning."""

import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stitchrl.agents.settings.pessimistic import CQLSettings
from stitchrl.evaluate.settings import Evaluation
from stitchrl.pipeline.jobs import Jobs
from stitchrl.pipeline.store import Store
from stitchrl.report import figures
from stitchrl.study.expand import read_study
from stitchrl.study.trial import shortened
from stitchrl.validation import validate
from studies import STUDY, plan_of, run, table

# At step 10 for seeds 1 and 2, and then at step 5.
RETURNS = {"Low": (0, 20, 0, 0), "High": (100, 120, 20, 20), "A 1": (50, 70, 5, 15)}
RETURNS |= {"A 2": (150, 170, 0, 0), "A 3": (80, 90, 0, 0)}


def report(returns=RETURNS, **keys):
    jobs = run(**keys)
    places = [(1, 10), (2, 10), (1, 5), (2, 5)]
    rows = [(m, "t", *at, own) for m in returns for at, own in zip(places, returns[m], strict=True)]
    frame = pd.DataFrame(rows, columns=["method", "task", "seed", "step", "return"])
    frame.to_csv("results/s/scores.csv", index=False)
    jobs.report()


ANCHORED = {"normalise": {"random": "Low", "expert": "High"}, "baseline": "A 3"}


def test_methods_as_anchors_hold_at_each_moment_and_captions_stay_text():
    declared = {"methods": ["A 1", "A*"], "show": "normalised", "captions": {"A 1": "=<b>_"}}
    report(
        **ANCHORED,
        tables={"T.1": declared, "T.2": {"like": "T.1", "show": "returns", "at": ["final"]}},
        figures={"f": {}},
    )
    scores = table("T.1").query("task == 'Mean'")
    assert scores[["method", "step", "score"]].values.tolist() == [
        ["'=<b>_", 10, 50], ["A 2", 10, 150], ["A 3", 10, 75],
        ["'=<b>_", 5, 50], ["A 2", 5, 0], ["A 3", 5, 0],
    ]  # fmt: skip
    assert table("T.2")["mean"].tolist() == [60, 160, 85]
    assert r"=\textless{}b\textgreater{}\_" in Path("results/s/tables/T.1.tex").read_text()
    page = Path("results/s/report.html").read_text()
    assert "<b>Table T.1.</b>" in page
    assert "=&lt;b&gt;_" in page


def test_an_expert_below_random_play_gives_no_scale():
    report(
        RETURNS | {"High": (5, 5, 20, 20)},
        **ANCHORED,
        tables={"T": {"show": "normalised"}},
        figures={"f": {"show": "intervals"}},
    )
    assert table("T").groupby("at")["score"].count().to_dict() == {"final": 0, "midpoint": 10}
    assert "High does not end above Low on t" in Path("results/s/report.html").read_text()


def test_figures_choose_their_methods_by_the_final_mean(monkeypatch):
    drawn = []

    def read(painter, name, caption, figure):
        texts = (
            figure.legends[0].get_texts() if figure.legends else figure.axes[0].get_yticklabels()
        )
        marks = [
            float(each.get_segments()[0][0, 0])
            for each in figure.axes[-1].collections
            if not figure.legends
        ]
        drawn.append(([text.get_text() for text in texts], marks))
        return render(painter, name, caption, figure)

    render = figures.Painter.render
    monkeypatch.setattr(figures.Painter, "render", read)
    intervals = {"show": "intervals", "methods": ["A*"]}
    declared = {
        "best": {"best": 1},
        "above": intervals | {"above_baseline": True, "improvement": True},
        "of": intervals | {"improvement_of": "A 3"},
    }
    report(**ANCHORED, figures=declared)
    assert drawn == [
        (["A 2", "A 3", "The data's mean"], []),
        (["A 2", "A 3"], [1]),
        (["A 1", "A 2", "A 3"], [1, 0]),
    ]


CLEAN = "method,task,step,mean,std\nHigh,t,10,90,0\nHigh,t,5,1.5,\nA 1,t,900,80,14.1421356\n"
CLEAN += "Other,t,1,1,1\n"
TYPED = "\ufeffTable 3\n\nAgent;Dataset;Step;Mean;Std\r\nhigh ;T;10;90;0\r\n;;;;\r\nHIGH;t;5;1,5;"
TYPED += "\r\nA 1;t;900;80;14,1421356"


@pytest.mark.parametrize("text", [CLEAN, TYPED])
def test_published_scores_stand_beside_ours(text):
    Path("p.csv").write_text(text)
    report(published={"file": "p.csv", "source": "A & B"}, figures={"f": {}})
    beside = table("beside_published")
    columns = ["method", "step", "mean", "published_step", "published_mean"]
    assert beside[columns].values.tolist() == [
        ["High", 10, 110, 10, 90], ["A 1", 10, 60, 900, 80], ["High", 5, 20, 5, 1.5]
    ]  # fmt: skip
    assert beside["in_seed_noise"].tolist() == pytest.approx(
        [2, -(2**0.5), float("nan")], nan_ok=True
    )
    page = Path("results/s/report.html").read_text()
    assert "published in A &amp; B" in page
    assert "Nothing is published for Low; A 2; A 3." in page


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tables": {"T": {"methods": ["B*"]}}}, "tables.T.methods: no method is called 'B*'"),
        ({"tables": {"../x": {}}}, "it names a file"),
        ({"tables": {"Curves": {}}}, "it names a file"),
        ({"tables": {"T": {"title": "a\n# b"}}}, "must be one line"),
        ({"tables": {"T": {"captions": {"Low": "High"}}}}, "the same caption"),
        ({"tables": {"T": {"like": "T"}}}, "Break the circle"),
        ({"figures": {"5.1": {}, "5.10": {}, "x": {"like": 5.10}}}, "in quotes"),
        ({"figures": {"f": {"improvement": True}}}, "goes with 'show: intervals'"),
        ({"normalise": {"random": "low", "expert": "High"}}, "Did you mean 'Low'?"),
        ({"published": {"file": "none.csv"}}, "none.csv: there is no such file"),
        ({"published": {"file": "twice.csv"}}, "line 6 (row 4): 'High' on 't' has another score"),
        ({"published": {"file": "others.csv"}}, "no row has both a method and a task"),
        ({"shorten": 100}, "shorten: should be less than 1"),
        ({"local": True, "tasks": ["door-human-v1"]}, "no task has a local stand-in"),
    ],
)
def test_faults(cli, keys, message):
    Path("twice.csv").write_text(CLEAN + "High,t,10,91,0\n")
    Path("others.csv").write_text(CLEAN.replace(",t,", ",u,"))
    Path("s.yaml").write_text(json.dumps(STUDY | keys))
    assert message in cli.refuses("plan", "s.yaml")


def test_pruning_keeps_the_scores_and_never_takes_more_than_it_is_asked_to():
    def kept(**keys):
        jobs = run(methods={"BC": {"agent": "bc"}}, seeds=[1], **keys)
        steps = pd.read_csv("results/s/scores.csv")["step"].tolist()
        return jobs.store.snapshots(jobs.plan.runs[0].id), steps

    every = list(range(1, 11))
    assert kept() == (every, every)
    assert kept(keep_snapshots=2) == ([5, 10], every)
    assert kept(keep_snapshots=3) == ([5, 10], every)
    assert kept(evaluate={"episodes": 2}) == ([5, 10], [5, 10])
    Jobs(Store(Path("results")), read_study(Path("s.yaml"))).report()
    assert "Snapshots of BC had been pruned" in Path("results/s/report.html").read_text()


def test_a_method_has_its_own_evaluation_and_keeps_its_run():
    jobs = run(
        methods={"Few": {"agent": "bc"}, "Many": {"like": "Few", "evaluate": {"episodes": 3}}}
    )
    few, _, many, _ = jobs.plan.runs
    assert few.id == many.id
    records = (
        json.loads(jobs.store.scores(r.id, jobs.plan.scoring_of(r)).read_text())
        for r in (few, many)
    )
    assert [len(record["returns"]["10"]) for record in records] == [1, 3]


@pytest.mark.parametrize(
    ("tasks", "local", "name", "found"),
    [
        (["hopper-medium-v2", "ant-medium-v2"], True, "s-local", {"hopper-medium-local": 10**6}),
        (
            ["hopper-medium-local", "pong-medium-v0"],
            500,
            "s-local",
            {"hopper-medium-local": 500, "pong-medium-local": 500},
        ),
        (["hopper-medium-local"], 500, "s-local", {"hopper-medium-local": 500}),
        (["hopper-medium-local"], True, "s", {"hopper-medium-local": 10**6}),
    ],
)
def test_local_data_never_goes_by_the_real_name(tasks, local, name, found):
    plan = plan_of(tasks=tasks, local=local)
    assert plan.name == name
    assert {task: own.source.recipe.steps for task, own in plan.tasks.items()} == found


def test_a_shortened_run_keeps_the_shape_of_its_schedules():
    online = {"after": 150_000, "alpha_decay": 0.5, "alpha_decay_every": 50_000}
    full = validate(
        CQLSettings,
        {"steps": 500_000, "snapshot_every": 10_000, "online": online, "ssl": {"kind": "sgi"}},
    )
    short, evaluation = shortened(full, Evaluation(episodes=5), 0.1)
    assert (short.steps, short.ssl.pretrain_steps, short.snapshot_every) == (50_000, 50_000, 10_000)
    assert (short.online.after, short.online.warmup, short.online.alpha_decay_every) == (
        15_000,
        100,
        5000,
    )
    assert evaluation.episodes == 5
    assert shortened(full, Evaluation(episodes=5), 0.016)[1].episodes == 2


@given(st.integers(11, 10**7), st.floats(0, 0.999), st.integers(1, 10**5), st.floats(1e-9, 0.9))
def test_every_phase_of_a_shortened_run_makes_an_update(steps, offline, warmup, share):
    online = {"after": int(offline * steps), "warmup": warmup}
    full = validate(CQLSettings, {"steps": steps, "snapshot_every": steps, "online": online})
    short, evaluation = shortened(full, Evaluation(), share)
    assert short.online.after + short.online.warmup < short.steps <= max(10, share * steps + 1)
    assert bool(short.online.after) == bool(full.online.after)
    assert short.snapshot_every < short.steps
    assert evaluation.episodes >= 1
