"""Sweeps, and the report's figures and tables that explain scores."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch

import stitchrl
from stitchrl.envs.simulator import evaluation_seed
from stitchrl.report import painter
from stitchrl.training import tensors
from studies import STUDY, plan_of, run, table

SAC = {"agent": "sac"}


def labels(plan):
    return list(dict.fromkeys(each.method for each in plan.runs))


def with_scores(jobs, rows):
    frame = pd.DataFrame(rows, columns=["method", "task", "seed", "step", "return", "status"])
    frame.to_csv("results/s/scores.csv", index=False)
    jobs.report()


@pytest.fixture
def drawn(monkeypatch):
    figures, render = {}, painter.render

    def keep(name, caption, figure):
        figures[name] = figure
        return render(name, caption, figure)

    monkeypatch.setattr(painter, "render", keep)
    return figures


def test_a_sweep_is_the_methods_that_it_stands_for_and_shares_packs_where_it_can():
    swept = plan_of(methods={"C": {"agent": "cql", "alpha": [1, 2.5], "hidden": [[4], [8, 8]]}})
    assert labels(swept) == [
        f"C, alpha={alpha}, hidden={hidden}" for alpha in (1, 2.5) for hidden in ("[4]", "[8, 8]")
    ]
    assert [len(pack.phases) for pack in swept.packs.values()] == [4, 4]
    alone = plan_of(methods={"C": {"agent": "cql", "alpha": 2.5, "hidden": [8, 8]}})
    assert [each.id for each in alone.runs] == [each.id for each in swept.runs[-2:]]


def test_sweeps_pass_through_train_like_and_blocks():
    methods = {
        "Random": {"agent": "random"},
        "BC": {"agent": "bc", "augment": ["none", "amplitude"]},
        "A": SAC | {"augment": {"kind": "gaussian", "sigma": [1e-5, 1]}, "tau": 0.3},
        "B": {"like": "A", "augment": {"sigma": 2}},
        "C": SAC,
    }
    plan = plan_of(
        methods=methods, train={"tau": [0.1, 0.2]}, tables={"T": {"methods": ["C", "B"]}}
    )
    assert labels(plan) == [
        "Random",
        "BC, augment=none",
        "BC, augment=amplitude",
        "A, augment.sigma=1e-05",
        "A, augment.sigma=1",
        "B",
        "C, tau=0.1",
        "C, tau=0.2",
    ]
    assert plan.layouts[0].tables["T"].methods == ("C, tau=0.1", "C, tau=0.2", "B")


@pytest.mark.parametrize(
    ("parent", "child", "expected"),
    [
        ({"after": 5}, [{"warmup": 1}, {"warmup": 2}], [(5, 1), (5, 2)]),
        ([{"after": 3}, {"after": 5}], {"warmup": 2}, [(3, 2), (5, 2)]),
        ([{"after": 3}, {"after": 5}], {"after": 4, "warmup": 2}, [(4, 2)]),
        ([{"after": 3}, {"after": 5}], [{"warmup": 1}], [(0, 1)]),
    ],
)
def test_a_swept_block_merges_like_any_other(parent, child, expected):
    methods = {"P": SAC | {"online": parent}, "C": {"like": "P", "online": child}}
    plan = plan_of(methods=methods, seeds=[1])
    blocks = [plan.phases[own.id].settings["online"] for own in plan.runs if own.method[0] == "C"]
    assert [(own["after"], own["warmup"]) for own in blocks] == expected


def test_layer_norm_can_be_swept_off():
    plan = plan_of(
        methods={"R": {"agent": "rebrac", "critic_norm": ["none", "after_relu"]}}, seeds=[1]
    )
    assert [own.settings["critic_norm"] for own in plan.phases.values()] == [None, "after_relu"]


def test_per_task_takes_patterns():
    tasks = ["hopper-medium-v2", "hopper-expert-v2", "walker2d-expert-v2"]
    per_task = {"hopper-*": {"tau": 0.1}, "*-expert-v2": {"tau": 0.2}}
    plan = plan_of(tasks=tasks, seeds=[1], methods={"A": SAC | {"per_task": per_task}})
    assert [plan.phases[each.id].settings["tau"] for each in plan.runs] == [0.1, 0.2, 0.2]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"methods": {"A": SAC | {"tau": [1, 1.0]}}}, "holds a value twice"),
        ({"methods": {"A": SAC | {"tau": [0.1, 7]}}}, "methods.A.tau: should be less"),
        ({"methods": {"A": SAC | {"tau": []}}}, "methods.A.tau: should be a valid number"),
        ({"methods": {"A": SAC | {"tua": [1, 2]}}}, "Did you mean 'tau'?"),
        ({"methods": {"A": SAC | {"tau": [1], "per_task": {"t": {"tau": 1}}}}}, "on every task"),
        ({"methods": {"A": SAC | {"per_task": {"t": {"tau": [1]}}}}}, "on every task"),
        ({"methods": {"A": SAC | {"per_task": {"x*": {}}}}}, "unknown task 'x*'"),
        ({"methods": {"A": SAC | {"tau": [1]}, "A, tau=1": SAC}}, "Rename one"),
        ({"methods": {"A": SAC | {key: list(range(99)) for key in "abcdefgh"}}}, "than the limit"),
        ({"figures": {"f": {"show": "sweep"}}}, "none of its methods sweeps"),
    ],
)
def test_faults(cli, keys, message):
    Path("s.yaml").write_text(json.dumps(STUDY | keys))
    assert message in cli.refuses("plan", "s.yaml")


def test_the_report_plots_score_against_the_setting(drawn):
    jobs = run(methods={"A": {"agent": "bc", "lr": [0.1, 0.001, 0.01]}})
    means = {"0.1": 3, "0.001": 1, "0.01": 7}
    with_scores(
        jobs,
        [(f"A, lr={lr}", "t", s, 10, mean + s, "ok") for lr, mean in means.items() for s in (1, 2)],
    )
    [axes] = drawn["sweep-lr"].axes
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["0.001", "0.01", "0.1"]
    assert list(axes.lines[0].get_ydata()) == [2.5, 8.5, 4.5]
    assert 'id="figure-sweep-lr"' in Path("results/s/report.html").read_text()


def test_predicted_and_true_values(drawn):
    own = {"discount": 0.5, "reward_scale": 2, "reward_shift": 1, "snapshot_every": 5}
    methods = {
        "BC": {"agent": "bc"},
        "A": {"agent": "td3bc", "critics": 1, "return_range": 70} | own,
    }
    jobs = run(methods=methods, seeds=[1], figures={"f": {"show": "values"}})
    jobs.report()
    scores = pd.read_csv("results/s/scores.csv").set_index(["method", "step"])
    assert scores.loc["BC", ["predicted_value", "true_value"]].isna().all(axis=None)
    phase = jobs.plan.runs[1].id
    policy = stitchrl.load_policy(jobs.store.snapshot(phase, 10))

    env, true_value = gymnasium.make("toy_envs:Reach-v0"), 0
    observation, _ = env.reset(seed=evaluation_seed(0, 0))
    for step in range(10):
        observation, reward, *_ = env.step(policy(observation))
        true_value += 0.5**step * (2 * reward + 1)
    assert scores.loc[("A", 10), "true_value"] == pytest.approx(true_value, rel=1e-4)

    dataset = stitchrl.load_dataset(jobs.store.data(jobs.plan.phases[phase].data))
    starts, state = (
        dataset.observations[::10],
        tensors.load(jobs.store.phase(phase) / "state.safetensors")[0],
    )
    x = torch.cat(
        [policy.network.scale(torch.tensor(starts))[0], torch.tensor(policy(starts)) / 50 - 1], 1
    )
    for layer in ("critics.net.layers.0", "critics.net.layers.1"):
        q = x @ state[f"{layer}.weight"][0].T + state[f"{layer}.bias"][0]
        x = q.relu()
    predicted = q.mean().item() * np.ptp(dataset.returns()) / 70
    assert scores.loc[("A", 10), "predicted_value"] == pytest.approx(predicted, rel=1e-4)

    lines = [line.get_ydata()[-1] for line in drawn["values"].axes[0].lines]
    bound = (2 * dataset.rewards.max() + 1) / 0.5
    assert lines == pytest.approx([predicted, true_value, bound], rel=1e-4)


@pytest.mark.parametrize("scaled", [True, False])
def test_the_worst_drop_and_the_regret(scaled):
    task = STUDY["tasks"]["t"] | ({"reference": {"random": 100, "expert": 300}} if scaled else {})
    methods = {"A": SAC | {"online": {"after": 4, "warmup": 1}, "snapshot_every": 4}}
    jobs = run(methods=methods, tasks={"t": task}, seeds=[1, 2, 3], figures={"f": {}})
    curves = {1: (0, 200, 120, 260), 2: (0, 200, 200, 140)}
    rows = [
        ("A", "t", seed, step, value, "ok")
        for seed, curve in curves.items()
        for step, value in zip((2, 4, 8, 10), curve, strict=True)
    ]
    with_scores(jobs, [*rows, ("A", "t", 3, 4, 900 * scaled, "failed")])
    [found] = table("fine_tuning").to_dict("records")
    mean_online = (4 * 160 + 2 * 200) / 6
    expected = {"offline": 200, "drop": 40, "seed_drop": 80, "regret": 200 - mean_online}
    if scaled:
        expected = {"offline": 50, "drop": 20, "drop_percent": 40, "seed_drop_percent": 80}
        expected["regret"] = (300 - mean_online) / 2
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert "A (2 of 3)" in Path("results/s/report.html").read_text()


def test_a_diverged_seed_ends_the_curve_of_values(cli, drawn):
    rows = ["A,t,1,1,0,ok,2,1", "A,t,1,2,0,ok,3,1", "A,t,2,1,0,ok,1e30,1", "A,t,2,2,,failed,,"]
    header = "method,task,seed,step,return,status,predicted_value,true_value"
    Path("s.csv").write_text("\n".join([header, *rows]))
    cli("report", "s.csv", "--out", "out")
    predicted, _, cross = drawn["values"].axes[0].lines
    assert (list(predicted.get_ydata()), cross.get_marker()) == ([5e29], "x")


def test_a_misnamed_step_column_is_refused(cli):
    Path("p.csv").write_text("method,task,updates,mean\nLow,t,5,1\n")
    Path("s.yaml").write_text(json.dumps(STUDY | {"published": {"file": "p.csv"}}))
    assert "Rename 'updates' to that" in cli.refuses("plan", "s.yaml")


def test_published_scores_on_the_normalised_scale_and_of_another_version():
    Path("p.csv").write_text(
        "method,task,mean,std,version\nA,t-v2,40,2,v0\nA,t-v2,45,,v2 (a guess)\n"
    )
    task = STUDY["tasks"]["t"] | {"reference": {"random": 100, "expert": 300}}
    published = {"file": "p.csv", "scale": "normalised"}
    jobs = run(
        methods={"A": {"agent": "bc"}}, tasks={"t-v2": task}, published=published, figures={"f": {}}
    )
    with_scores(jobs, [("A", "t-v2", seed, 10, 194 + 4 * seed, "ok") for seed in (1, 2)])
    found = table("beside_published")[["mean", "published_mean", "published_std", "difference"]]
    np.testing.assert_allclose(found, [[50, 40, 2, np.nan], [50, 45, np.nan, 5]])
    assert "v2 (a guess)" in Path("results/s/tables/beside_published.md").read_text()
