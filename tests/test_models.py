"""The models that agents fit first, the chains of phases that carry them, and returns to go."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from packs import advance, interrupted_at, make_learner, random_dataset

import stitchrl
from stitchrl.training import tensors
from studies import STUDY, plan_of, run


def drifting(rows=3000):
    """x moves by 100 × the action, in large units. The episode ends once it passes 1300."""
    random = np.random.default_rng(0)
    x, actions = random.uniform(700, 1300, (rows, 1)), random.uniform(-1, 1, (rows, 1))
    later = x + 100 * actions
    log = {"observations": x, "actions": actions, "next_observations": later}
    log |= {"rewards": x[:, 0] / 10, "terminals": later[:, 0] > 1300}
    return stitchrl.load_dataset(
        log | {"timeouts": ~log["terminals"]}, actions={"low": -1, "high": 1}
    )


def test_rollouts_follow_the_dynamics_and_end_where_the_data_does():
    dataset, model = drifting(), {"model_hidden": (32, 32), "model_networks": 3, "model_kept": 2}
    fit = make_learner(
        "dynamics", dataset, [1], hidden=(32, 32), networks=3, steps=1500, batch_size=128
    )
    state = advance(fit, 1500).agent.state_dict()
    combo = make_learner("combo", dataset, [1], rollout_starts=1000, **model)
    combo.agent.adopt_model(state)
    kept = combo.agent.imagination.model.layers[0].weight
    assert kept.equal(state["best.layers.0.weight"][state["best_errors"].argsort()[:2]])

    imagination = advance(combo, 1).agent.imagination
    x, action, reward, later, goes_on = imagination.table[0, :5000].T
    assert (later - x - 100 * action).abs().mean() < 10
    assert (reward - x / 10).abs().mean() < 3
    assert (later > 1320).sum() > 20
    assert goes_on[later > 1320].mean() < 0.3 < 0.97 < goes_on[later < 1250].mean()
    survivors = later[:1000][goes_on[:1000] == 1]
    assert torch.isin(survivors, x[1000:2000]).all()
    assert not torch.isin(later[:1000][goes_on[:1000] == 0], x[1000:2000]).all()


@pytest.mark.parametrize(
    ("rule", "alive", "dead"),
    [
        ("hopper", [(0.71, 0.19), (3, -0.19)], [(0.69, 0), (1, -0.21)]),
        ("walker2d", [(0.81, 0.99), (1.99, -0.99)], [(0.79, 0), (2.01, 0), (1, 1.01)]),
    ],
)
def test_known_termination_rules(rule, alive, dead):
    own = {"termination": rule, "model_kept": 1, "rollout_starts": 1}
    imagination = make_learner("combo", random_dataset(), [1], **own).agent.imagination
    imagination.model.output_std.zero_()  # so that the state stays where it is
    states = torch.nn.functional.pad(torch.tensor([alive + dead]), (0, 3))
    rows = states.shape[:2]
    found = imagination.step(states, torch.zeros(*rows, 3), torch.zeros(*rows, 6), torch.ones(rows))
    assert found[2][0].tolist() == [True] * len(alive) + [False] * len(dead)


def test_the_behaviour_model_finds_two_modes():
    random = np.random.default_rng(0)
    actions = random.choice([-0.5, 0.5], (1000, 1)) + random.normal(0, 0.1, (1000, 1))
    log = {
        "observations": random.normal(size=(1000, 2)),
        "actions": actions,
        "rewards": actions[:, 0],
    }
    dataset = stitchrl.load_dataset(
        log | {"terminals": np.ones(1000)}, actions={"low": -1, "high": 1}
    )
    model = advance(make_learner("behaviour", dataset, [1], components=3, steps=600), 600).agent
    grid = torch.linspace(-0.995, 0.995, 200).view(1, -1, 1)
    density = model.behaviour(torch.zeros(1, 200, 2)).log_prob(grid).exp()[0]
    assert density.sum().item() * 0.01 == pytest.approx(1, abs=0.02)
    assert min(density[50], density[150]) > 10 * density[100]


def test_variants_share_their_model_and_take_over_every_preparation():
    brac = {"agent": "brac", "alpha": [1, 2], "ssl": "sgi", "online": {"after": 5, "warmup": 2}}
    jobs = run(
        methods={"A": brac},
        seeds=[1],
        train=STUDY["train"] | {"snapshot_every": 5, "critic_lr": 1e-9},
    )
    first, second = (each.phases for each in jobs.plan.runs)
    assert [jobs.plan.phases[own].agent for own in first] == ["sgi", "behaviour", "brac", "brac"]
    assert first[:2] == second[:2]
    sgi, model, _, agent = (
        tensors.load(jobs.store.phase(own) / "state.safetensors")[0] for own in first
    )
    assert agent["behaviour.net.layers.0.weight"].equal(model["behaviour.net.layers.0.weight"])
    torch.testing.assert_close(agent["critics.net.layers.0.weight"], sgi["encoder.layers.0.weight"])


def test_fine_tuning_shares_the_offline_run_of_its_length():
    methods = {
        "A": {"agent": "combo", "steps": 50},
        "B": {"like": "A", "steps": 99, "online": {"after": 50}},
    }
    offline, online = plan_of(methods=methods, seeds=[1]).runs
    assert online.phases[:2] == offline.phases


@given(st.sampled_from([0.0, 0.5, 0.99, 1.0]), st.floats(-3, 3), st.integers(2, 300))
def test_returns_to_go_against_a_loop(discount, shift, rows):
    dataset = random_dataset(rows=rows)
    own = {"discount": discount, "reward_shift": shift, "reward_scale": 2.0}
    learner = make_learner("calql", dataset, [1, 2], [{}, own], reward_clip=1.0, hidden=(1,))
    expected, later = [], 0
    for row in reversed(range(rows)):
        later *= row + 1 not in dataset.episode_ends
        later = 2 * np.clip(dataset.rewards[row], -1, 1) + shift + discount * later
        expected.append(later)
    np.testing.assert_allclose(learner.replay.returns[1], expected[::-1], atol=1e-3)


@pytest.mark.parametrize(
    "agent", ["iql", "awac", "rebrac", "brac", "bcq", "fisher_brc", "calql", "combo", "atac"]
)
def test_add_ons_and_fine_tuning_together_resume_to_the_same_bytes(cli, agent):
    env = "toy_envs:Reach-v0"
    cli("collect", "--policy", "random", "--env", env, "--steps", 60, "--out", "log.h5")
    online = {
        "after": 4,
        "warmup": 6,
        "buffer_size": 15,
        "offline_share": 0.5,
        "updates_per_step": 2,
    }
    augment = {"kind": "gaussian", "sigma": 0.1, "k_aug": 2, "critic_only": True}
    settings = {"hidden": [8], "batch_size": 8, "episodes": 1, "snapshot_every": 19, "env": env}
    settings |= {"online": online, "augment": augment, "ssl": {"kind": "spr", "horizon": 3}}
    if agent == "combo":
        settings |= {"model_hidden": [4], "rollout_starts": 5}
    assert not stitchrl.train("log.h5", agent, 1, 27, "whole", **settings).failures

    with interrupted_at(19):
        stitchrl.train("log.h5", agent, 1, 27, "cut", **settings)
    stitchrl.train("log.h5", agent, 1, 27, "cut", **settings)
    for file in ("1/log.csv", "1/policy.safetensors", "scores.csv"):
        assert Path("cut", file).read_bytes() == Path("whole", file).read_bytes()
    assert "ssl_loss" in Path("cut/1/log.csv").read_text()
