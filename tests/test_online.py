"""Online training and fine-tuning: schedules, exploration, and exact resume."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from packs import interrupted_at, make_learner, random_dataset, state_of
from project import ROOT

import stitchrl
from stitchrl.study.expand import read_study
from stitchrl.training import tensors
from stitchrl.training.capture import trace
from stitchrl.training.loop import Loop

SMALL = {"hidden": [16], "batch_size": 8, "episodes": 1}


def collected(cli, env, steps=300):
    cli("collect", "--policy", "random", "--env", env, "--steps", steps, "--out", "log.h5")
    return "log.h5"


def last_state(out):
    states = [tensors.load(path) for path in Path(out).glob("store/runs/*/state.safetensors")]
    return max(states, key=lambda each: each[1]["step"])[0]


@pytest.mark.parametrize("data", ["continuous", "discrete"])
@pytest.mark.parametrize(
    ("online", "alphas"),
    [
        ({}, [2.5, 2.5, 2.5, 2.5]),
        ({"alpha": 0}, [0, 0, 0, 0]),
        ({"alpha": 4}, [4, 4, 4, 4]),
        ({"alpha_decay": 0, "alpha_decay_every": 50}, [2.5, 2.5, 0, 0]),
        ({"alpha_decay": 0.5, "alpha_decay_every": 50}, [2.5, 2.5, 1.25, 2.5 / 8]),
        ({"alpha_decay": 0.99, "alpha_decay_every": 10}, [2.5 * 0.99**n for n in (0, 4, 5, 15)]),
    ],
)
def test_alpha_after_the_switch(data, online, alphas):
    settings = {"alpha": 2.5, "online": {"after": 1000, **online}, "action_samples": 1}
    learner = make_learner("cql", random_dataset(data), [1], **settings)
    for since, alpha in zip([0, 49, 50, 150], alphas, strict=True):
        learner.step = 1000 + since
        learner.advance()
        found = learner.read_metrics().get("alpha", ([], []))[1]
        assert list(map(float, found[:, 0] if len(found) else [])) == pytest.approx(
            [alpha] * bool(alpha)
        )


@pytest.mark.parametrize("data", ["continuous", "discrete"])
def test_skipping_the_penalty_is_the_same_as_weighing_it_by_zero(data):
    skipping = make_learner("cql", random_dataset(data), [1], online={"alpha": 0})
    weighing = make_learner("cql", random_dataset(data), [1], alpha=0)
    for _ in range(5):
        skipping.advance()
        weighing.advance()
    torch.testing.assert_close(state_of(skipping, 0), state_of(weighing, 0), rtol=1e-4, atol=1e-6)


def test_a_multiplier_can_be_tuned_online_only(cli):
    settings = {"online": {"after": 20, "warmup": 5, "target_gap": -5}, "alpha_lr": 0.01, **SMALL}
    stitchrl.train(collected(cli, "Pendulum-v1"), "cql", 1, 40, env="Pendulum-v1", **settings)
    state = last_state("trained")
    assert (state["critic_optimiser.steps"], state["multiplier_optimiser.steps"]) == (35, 15)
    assert state["log_multiplier"] == pytest.approx(0.15, rel=0.1)


def test_epsilon_falls_linearly_from_the_switch():
    online = {"after": 500, "epsilon": {"start": 0.8, "end": 0.2, "steps": 100}}
    agent = make_learner("dqn", random_dataset("discrete"), [1], online=online).agent
    observations = torch.zeros(1, 20_000, 5)
    greedy = agent.policy.best(observations)
    shares = [
        (agent.explore(observations, step) != greedy).float().mean() for step in (500, 550, 900)
    ]
    assert shares == pytest.approx([0.75 * epsilon for epsilon in (0.8, 0.5, 0.2)], abs=0.015)


def last_loop(monkeypatch, *arguments, **settings):
    run, loops = Loop.run, []
    monkeypatch.setattr(Loop, "run", lambda loop, more: (loops.append(loop), run(loop, more)))
    stitchrl.train(*arguments, **SMALL | settings)
    return loops[-1]


@pytest.mark.parametrize(
    ("online", "logged_rows"),
    [
        ({"after": 2}, 4),
        ({"after": 2, "offline_share": 0}, 0),
        ({"offline_share": 0.25}, 2),
        ({}, 0),
    ],
)
def test_the_datasets_share_of_a_batch(cli, monkeypatch, online, logged_rows):
    data, online = collected(cli, "Pendulum-v1"), online | {"warmup": 5, "updates_per_step": 3}
    learner = last_loop(monkeypatch, data, "sac", 1, 20, env="Pendulum-v1", online=online).learner
    rewards = learner.replay.sample(torch.arange(8)[None], None, False).rewards
    assert np.isin(rewards, stitchrl.load_dataset(data).rewards).sum() == logged_rows
    after = online.get("after", 0)
    assert learner.agent.critic_optimiser.steps == after + 3 * (20 - after - 5)


def test_the_thesis_fine_tunes_without_the_dataset():
    plan = read_study(ROOT / "studies/thesis-local.yaml")
    blocks = [own.settings["online"] for own in plan.phases.values() if own.settings.get("online")]
    assert {(own["after"], own["offline_share"]) for own in blocks} == {(0, None), (4800, None)}


def test_the_policy_is_frozen_in_the_warm_up(cli):
    data, online = collected(cli, "Pendulum-v1"), {"after": 10, "warmup": 20}
    trained = stitchrl.train(
        data, "awac", 1, 40, env="Pendulum-v1", online=online, snapshot_every=10, **SMALL
    )
    returns = pd.read_csv(trained.scores)["return"]
    assert returns[0] == returns[1] == returns[2] != returns[3]


def test_an_online_episode_gets_its_returns_once_it_has_ended(monkeypatch):
    own = {"env": "toy_envs:Reach-v0", "online": {"warmup": 99}, "discount": 0.5}
    ring = last_loop(monkeypatch, None, "calql", 1, 25, **own).learner.replay
    episodes = ring.rewards[:20].view(2, 10)
    expected = [[own[t:] @ 0.5 ** torch.arange(10 - t) for t in range(10)] for own in episodes]
    torch.testing.assert_close(ring.returns[:20], torch.tensor(expected).flatten())
    assert ring.returns[20:25].tolist() == [-torch.inf] * 5


def test_update_every_counts_environment_steps():
    online = {"warmup": 20, "update_every": 4}
    trained = stitchrl.train(agent="dqn", steps=100, env="CartPole-v1", online=online, **SMALL)
    assert last_state("trained")["critic_optimiser.steps"] == 20
    assert pd.read_csv(trained.scores)["step"].max() == 100


@pytest.mark.parametrize(("clipped", "reward"), [(False, -16), (True, -1)])
def test_online_rewards_are_clipped_where_the_datasets_were(cli, monkeypatch, clipped, reward):
    dataset = stitchrl.load_dataset(collected(cli, "Pendulum-v1"), "Pendulum-v1")
    run, lowest = Loop.run, []
    monkeypatch.setattr(
        Loop,
        "run",
        lambda loop, *more: (run(loop, *more), lowest.append(loop.learner.replay.rewards.min())),
    )
    online = {"after": 1, "warmup": 1000, "offline_share": 0}
    stitchrl.train(
        replace(dataset, rewards_clipped=clipped),
        "sac",
        1,
        400,
        env="Pendulum-v1",
        online=online,
        **SMALL,
    )
    assert lowest[1] == pytest.approx(reward, rel=0.5)


@pytest.mark.parametrize("env", ["Pendulum-v1", "toy_envs:Lights-v0"])
def test_the_warm_up_before_a_capture_works_on_an_empty_buffer_and_leaves_no_trace(
    env, monkeypatch
):
    settings = {"online": {"warmup": 5, "alpha": 0}, "ssl": "spr", "env": env, **SMALL}
    stitchrl.train(None, "cql", 1, 20, "plain", **settings)
    run = Loop.run
    monkeypatch.setattr(Loop, "run", lambda loop, more: (trace(loop.learner), run(loop, more)))
    stitchrl.train(None, "cql", 1, 20, "warmed", **settings)
    torch.testing.assert_close(last_state("warmed"), last_state("plain"), rtol=0, atol=0)


SCHEDULE = {"alpha_decay": 0.5, "alpha_decay_every": 15}
RESUMED = {
    "MuJoCo": ("stitchrl/Hopper-v2", {"ssl": "spr", "augment": "amplitude", "action_samples": 1}),
    "toy images": ("toy_envs:Lights-v0", {"ssl": "curl", "target_every": 7}),
    "Pong": (
        "ALE/Pong-v5",
        {"quantiles": 3, "batch_size": 2, "env_options": {"max_episode_steps": 33, "noop_max": 30}},
    ),
}


@pytest.mark.parametrize("name", RESUMED)
def test_fine_tuning_resumes_to_the_same_bytes(cli, monkeypatch, name):
    """In mid-episode, with a buffer that has wrapped and a schedule under way."""
    env, own = RESUMED[name]
    if name == "Pong":
        pytest.importorskip("ale_py")
    data = collected(cli, env, 60)
    online = {"after": 4, "warmup": 10, "buffer_size": 25, "update_every": 2, **SCHEDULE}
    settings = SMALL | {"online": online, "snapshot_every": 25, "env": env} | own
    stitchrl.train(data, "cql", 1, 75, "whole", **settings)

    with interrupted_at(50):
        stitchrl.train(data, "cql", 1, 75, "cut", **settings)
    run, resumed_at = Loop.run, []
    monkeypatch.setattr(
        Loop, "run", lambda loop, more: (resumed_at.append(loop.learner.step), run(loop, more))
    )
    stitchrl.train(data, "cql", 1, 75, "cut", **settings)
    assert resumed_at == [50]
    torch.testing.assert_close(last_state("cut"), last_state("whole"), rtol=0, atol=0)
    for file in ("1/log.csv", "scores.csv"):
        assert Path("cut", file).read_text() == Path("whole", file).read_text()


@pytest.mark.parametrize(
    ("env", "agent", "setting", "message"),
    [
        (
            "Pendulum-v1",
            "sac",
            "online.epsilon.end=0.1",
            "'online.epsilon' is for discrete actions",
        ),
        ("Pendulum-v1", "bc", "evaluate.epsilon=0.1", "'evaluate.epsilon' is for discrete actions"),
        ("Pendulum-v1", "cql", "quantiles=5", "'quantiles' and 'target_every' are for discrete"),
        ("CartPole-v1", "cql", "critics=5", "it has one Q network"),
        ("Pendulum-v1", "dqn", "steps=5", "Agents that fit: random, bc, sac, cql, td3bc, rebrac,"),
        ("Pendulum-v1", "bc", "augment=shift", "'shift' is for images"),
        ("toy_envs:Lights-v0", "bc", "augment=gaussian", "For images use crop, shift or cutout"),
        ("Pendulum-v1", "bc", "augment={kind: gaussian, k_aug: 2}", "this agent has no TD target"),
        ("Pendulum-v1", "sac", "augment={kind: gaussian, no_c_aug: true}", "has no penalty"),
        ("Pendulum-v1", "sac", "augment={kind: amplitude, sigma: 2}", "'sigma' is for the kind"),
        ("Pendulum-v1", "sac", "ssl=sprr", "Did you mean 'spr'?"),
        ("Pendulum-v1", "sac", "ssl={kind: spr, pretrain_steps: 5}", "only sgi has a pre-training"),
        ("Pendulum-v1", "sac", "online.alpha=0", "unknown key 'alpha'"),
        ("Pendulum-v1", "cql", "online.alpha_decay=0.5", "'alpha_decay_every' together"),
        ("Pendulum-v1", "combo", "online=true", "so it cannot start online"),
        ("Pendulum-v1", "brac", "online=true", "so it cannot start online"),
        ("Pendulum-v1", "atac", "online.warmup=5", "so it cannot start online"),
        ("CartPole-v1", "calql", "steps=5", "Agents that fit: random, bc, dqn, cql, bcq."),
        ("CartPole-v1", "bcq", "critic_norm=after_relu", "'critic_norm' is for continuous"),
        ("Pendulum-v1", "iql", "augment={kind: gaussian, no_c_aug: true}", "has no penalty"),
        ("Pendulum-v1", "iql", "return_range=1000", "finished episodes whose returns differ"),
        ("Pendulum-v1", "atac", "warmup=100000", "less than the offline steps"),
        ("Pendulum-v1", "bcq", "threshold=0.5", "'threshold' is for discrete actions"),
        ("Pendulum-v1", "combo", "termination=hopper", "is for observations of 11 numbers"),
        ("Pendulum-v1", "sac", "target_subset=3", "cannot be more than 'critics'"),
        ("Pendulum-v1", "cql", "alpha=[1, 2]", "A sweep over several needs a study"),
    ],
)
def test_a_combination_without_meaning_is_refused(cli, env, agent, setting, message):
    words = "--data", collected(cli, env, 30), "--env", env, "--agent", agent, "--set", setting
    assert message in cli.refuses("train", *words, "--out", "out")
    assert not Path("out").exists()


def test_evaluation_with_epsilon(cli):
    env = "toy_envs:Lights-v0"
    settings = SMALL | {"discount": 0.5, "critic_lr": 1e-3, "batch_size": 16}
    [policy] = stitchrl.train(
        collected(cli, env, 1000), "dqn", 1, 100, **settings
    ).policies.values()
    values = [
        json.loads(
            cli(
                "evaluate", policy, "--env", env, "--episodes", 50, "--epsilon", epsilon, "--json"
            ).out
        )["value"]
        for epsilon in (0, 0.5)
    ]
    assert values == pytest.approx([10, 7.5], abs=0.5)


@pytest.mark.parametrize(
    ("agent", "env", "online"),
    [
        ("calql", "Pendulum-v1", {"alpha_decay": 0, "alpha_decay_every": 30}),
        ("td3bc", "Pendulum-v1", {"updates_per_step": 3}),
        ("dqn", "toy_envs:Lights-v0", {"update_every": 4, "buffer_size": 20}),
    ],
)
def test_traced_updates_end_in_the_same_bytes(cli, monkeypatch, agent, env, online):
    cli("collect", "--policy", "random", "--env", env, "--steps", 50, "--out", "log.npz")
    settings = {"steps": 80, "hidden": [8], "batch_size": 4, "episodes": 1, "snapshot_every": 80}
    settings["online"] = {"after": 10, "warmup": 5} | online
    stitchrl.train("log.npz", agent, [1, 2], env=env, out="eager", **settings)
    monkeypatch.setattr("stitchrl.training.capture.TRACE_FROM", 0)
    stitchrl.train("log.npz", agent, [1, 2], env=env, out="traced", **settings)
    for name in ("policy.safetensors", "log.csv"):
        assert Path("traced/2", name).read_bytes() == Path("eager/2", name).read_bytes()
