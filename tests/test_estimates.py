"""Choosing a policy with no simulator."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from logs import pairs, rows, save
from packs import random_dataset

import stitchrl
from stitchrl.data.split import split
from stitchrl.evaluate import fqe
from stitchrl.evaluate.estimate import Estimator
from stitchrl.evaluate.settings import Estimation
from stitchrl.evaluate.support import Support
from stitchrl.policy import Policy
from studies import STUDY, plan_of, run, table

QUICK = {"steps": 1000, "discount": 0.8, "batch_size": 64, "hidden": [32]}


def constant(dataset, action):
    policy = Policy.uniform(dataset.observation_space, dataset.action_space)
    policy.act = lambda seen, random: np.full((*seen.shape[:2], *np.shape(action)), action)
    return policy


def valve_log(count=6000, widest=100):
    """Episodes of 20 steps, whose reward is the action."""
    random = np.random.default_rng(0)
    actions = random.uniform(0, widest, (count, 1))
    observations = random.normal(1000, 5, (count, 2))
    ends = range(19, count, 20)
    return rows(
        count, observations=observations, actions=actions, rewards=actions[:, 0], timeouts=ends
    )


@given(
    st.sets(st.integers(0, 119)),
    st.sets(st.integers(0, 119), max_size=20),
    st.floats(0.01, 0.9),
    st.booleans(),
)
def test_a_split_shares_no_episode_and_loses_no_transition(terminals, timeouts, share, stored):
    later = {"next_observations": np.arange(120)[:, None] + 1.0} if stored else {}
    whole = stitchrl.load_dataset(
        rows(120, terminals=list(terminals), timeouts=list(timeouts), **later)
    )
    parts = split(whole, share)
    assert sorted(pairs(parts[0]) + pairs(parts[1]), key=lambda pair: pair[0]) == pairs(whole)
    if len(whole.episode_ends) >= 5:
        episodes = [
            set(np.searchsorted(whole.episode_ends, p.observations[:, 0], "right")) for p in parts
        ]
        assert not episodes[0] & episodes[1]
        assert abs(len(episodes[1]) - share * len(whole.episode_ends)) <= 1


@pytest.mark.parametrize("kind", ["continuous", "discrete"])
def test_the_loss_is_the_squared_error_to_each_policys_own_backup(kind):
    dataset = random_dataset(kind)
    own = np.stack([dataset.actions[::-1], np.roll(dataset.actions, 7, 0)])
    learner = fqe.learner_for(dataset, own, Estimation(discount=0.9), torch.device("cpu"))
    agent, draws = learner.agent, torch.arange(50).repeat(4, 1)
    batch = agent.view(learner.replay.sample(draws, None, True))
    used = dataset.transition_rows()[:50]

    def q(member, observations, actions):
        x = observations if kind == "discrete" else torch.cat([observations, actions], 1)
        for index, layer in enumerate(agent.network.net.layers):
            x = (x.relu() if index else x) @ layer.weight[member].T + layer.bias[member]
        return agent.centre + agent.unit * x[range(50), actions if kind == "discrete" else 0]

    expected = []
    for m in range(4):
        later = q(m, batch.next_observations[m], torch.tensor(own[m % 2, used])).detach()
        target = batch.rewards[m] + 0.9 * torch.tensor(~dataset.terminals[used]) * later
        expected.append((q(m, batch.observations[m], batch.actions[m]) - target).square().mean())
    expected, weights = torch.stack(expected) / agent.unit**2, list(agent.network.parameters())
    loss = agent.loss(batch)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(e.sum(), weights) for e in (loss, expected)))


def test_estimates_are_in_reward_units_and_look_past_a_time_limit():
    dataset = stitchrl.load_dataset(valve_log(), actions={"low": 0, "high": 100})
    policies = [constant(dataset, [action]) for action in (20.0, 90.0)]
    logged, (low, high) = Estimator(dataset, Estimation(**QUICK)).estimate(policies)
    assert np.mean(low.values) == pytest.approx(20 / (1 - 0.8), rel=0.05)
    assert np.mean(high.values) == pytest.approx(90 / (1 - 0.8), rel=0.05)
    assert (logged.value, logged.fitted) == pytest.approx((250, 250), rel=0.05)
    assert high.distance == pytest.approx((0.9**2 + 0.1**2) / 2, abs=0.03)
    assert low.outside < 0.05


def test_a_terminal_ends_the_logged_value_and_the_estimate():
    actions = np.random.default_rng(0).integers(2, size=3000)
    observations = np.arange(3000)[:, None] % 3.0
    dataset = stitchrl.load_dataset(
        rows(
            3000,
            observations=observations,
            actions=actions,
            rewards=actions,
            terminals=range(2, 3000, 3),
        )
    )
    logged, [always] = Estimator(dataset, Estimation(**QUICK)).estimate([constant(dataset, 1)])
    assert logged.value == pytest.approx((actions.reshape(-1, 3) @ [1, 0.8, 0.64]).mean())
    assert np.mean(always.values) == pytest.approx(2.44, abs=0.05)
    assert always.distance == pytest.approx(0.5, abs=0.05)


def study_of(log, **keys):
    methods = {
        "BC": {"agent": "bc"},
        "Greedy": {"agent": "sac"},
    }
    methods["Careful"] = {"agent": "iql", "beta": 0.3}
    train = {"steps": 300, "snapshot_every": 50, "hidden": [16], "batch_size": 32, "discount": 0}
    return {
        "tasks": {"../$(id)": {"data": str(save(log, "csv")), "actions": {"low": 0, "high": 100}}},
        "train": train | dict.fromkeys(["lr", "actor_lr", "critic_lr"], 0.02),
        "seeds": [1],
        "methods": methods,
        "estimate": QUICK,
    } | keys


def test_the_best_supported_policy_is_recommended_and_one_beyond_the_log_is_not(cli):
    jobs = run(**study_of(valve_log(widest=50)))
    jobs.report()
    ranking = table("ranking")
    assert set(ranking["step"]) == {150, 300}
    assert ranking["method"].tolist()[::5] == ["Careful", "Greedy"]
    assert ranking["verdict"].tolist()[::5] == ["recommended", "unsupported"]
    assert ranking["value"].iloc[-1] > ranking["value"][0] > ranking["logged_value"][0]
    assert ranking["outside"].iloc[-1] == 1
    assert ranking["logged_value"][0] == pytest.approx(25 / (1 - 0.8), rel=0.1)
    [best] = Path("results/s/best").iterdir()
    assert best.read_bytes() == Path(ranking["policy"][0]).read_bytes()
    assert set(pd.read_csv("results/s/scores.csv")["kind"]) == {"estimate"}
    page = Path("results/s/report.html").read_text()
    assert "Recommended: Careful, seed 1" in page
    assert table("final_raw").set_index("method")["runs"].to_dict() == {
        "BC": 1,
        "Greedy": 0,
        "Careful": 1,
    }
    assert "Greedy ends too far from the log" in page
    assert "60 held-out episodes" in page
    assert "6,000 (5,700 transitions" in page  # the whole log is described

    [source] = jobs.plan.sources
    trained, held = (
        stitchrl.load_dataset(f"results/data/{source}/{part}") for part in ("", "held-out")
    )
    assert (len(trained), len(held)) == (4800, 1200)
    assert not set(trained.rewards) & set(held.rewards)

    words = [word for pair in QUICK.items() for word in ("--set", "{}={}".format(*pair))]
    found = cli.json("evaluate", best, "--data", "log.csv", *words)
    action = stitchrl.load_policy(best)(held.observations).mean()
    assert found["value"] == pytest.approx(action / (1 - 0.8), rel=0.05)
    assert (found["kind"], found["verdict"]) == ("estimate", "above the log")

    log = pd.read_csv("log.csv")
    log.drop(columns="obs_1").to_csv("narrow.csv")
    assert "'obs_1', which it lacks" in cli.refuses("evaluate", best, "--data", "narrow.csv")
    log.assign(action_0=50 * log["action_0"]).to_csv("units.csv")
    assert "far beyond the policy's" in cli.refuses("evaluate", best, "--data", "units.csv")
    assert "give --env" in cli.refuses("evaluate", best)


def test_a_short_log_or_a_failed_run_gives_no_recommendation():
    methods = {"BC": {"agent": "bc"}, "Overflow": {"agent": "td3bc", "reward_scale": 1e30}}
    run(**study_of(valve_log(400), methods=methods, estimate={"steps": 5})).report()
    assert set(table("ranking")["verdict"]) == {"too little data"}
    page = Path("results/s/report.html").read_text()
    assert "No policy is recommended: only 76 transitions are held out" in page
    assert "Overflow on ../$(id), seed 1: td_loss is not finite" in page
    assert not list(Path("results/s").glob("best/*"))


@pytest.mark.parametrize("shares", [[1 / 16] * 16, [0.95, 0.03, 0.02]])
def test_a_choice_that_was_never_logged_is_outside(shares):
    random, unseen = np.random.default_rng(0), len(shares)
    log = rows(
        3000, observations=random.random((3000, 2)), actions=random.choice(unseen, 3000, p=shares)
    )
    support = Support(stitchrl.load_dataset(log, actions={"choices": unseen + 1}))
    assert support.outside(np.full(len(support.rows), unseen)) == 1
    assert support.outside(np.full(len(support.rows), 0)) < 0.05


def test_one_stray_actuator_among_many_is_outside():
    random = np.random.default_rng(0)
    actions = random.uniform(-1, 1, (3000, 6)) * [1, 1, 1, 1, 1, 0.01]
    log = rows(3000, observations=random.random((3000, 2)), actions=actions)
    support = Support(stitchrl.load_dataset(log, actions={"low": -1, "high": 1}))
    assert support.outside(support.logged) < 0.05
    assert support.outside(support.logged + np.eye(6)[5] / 2) == 1


def test_a_short_fit_recommends_nothing_and_estimates_are_not_pooled_with_returns():
    keys = study_of(
        valve_log(), train=STUDY["train"], methods={"BC": {"agent": "bc"}}, estimate={"steps": 20}
    )
    run(**keys | {"tasks": keys["tasks"] | STUDY["tasks"]}).report()
    assert set(table("ranking")["verdict"]) == {"fit too short"}
    played = table("final_raw").set_index("task")["mean"]["t"]
    assert pd.read_csv("results/s/summary.csv")["estimate"].tolist() == pytest.approx([played] * 3)


def test_a_return_range_needs_whole_episodes_in_the_part_that_trains():
    log = valve_log(400) | {"timeouts": np.arange(400) % 100 == 99}
    with pytest.raises(stitchrl.InputError, match="'return_range' needs finished episodes"):
        run(**study_of(log, train={}, methods={"IQL": {"agent": "iql", "return_range": 10}}))


def test_images_are_estimated_too():
    dataset = random_dataset("pixels")
    policy = Policy.uniform(dataset.observation_space, dataset.action_space)
    _, [estimate] = Estimator(dataset, Estimation(steps=2, batch_size=4)).estimate([policy])
    assert np.isfinite(estimate.values).all()
    assert estimate.distance == pytest.approx(0.75, abs=0.1)


def test_with_no_holdout_a_task_trains_on_everything_under_its_old_name(cli):
    log = str(save(valve_log(200), "csv"))
    jobs = run(tasks={"t": {"data": log, "holdout": 0}}, methods={"BC": {"agent": "bc"}})
    jobs.report()
    assert "holds nothing out" in Path("results/s/report.html").read_text()
    cli("train", "--data", log, "--agent", "bc", "--steps", 1, "--out", "one")
    assert json.loads(Path("one/0/run.json").read_text())["data"] in jobs.plan.sources
    with pytest.raises(stitchrl.InputError, match="'holdout' is for a task without"):
        plan_of(tasks={"hopper-medium-v2": {"holdout": 0.5}})
