"""The engine's parts: targets, random streams, sampling and devices."""

import math
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from packs import advance, make_learner, random_dataset

from stitchrl.nets.layers import MLP
from stitchrl.training import device
from stitchrl.training.batch import Batch
from stitchrl.training.capture import prepare_updates
from stitchrl.training.device import claim_slot, visible_gpus
from stitchrl.training.noise import BLOCK, Noise

CPU = torch.device("cpu")


def test_the_target_discounts_the_next_value_and_stops_at_a_terminal():
    each = [{"discount": 0.9}, {"discount": 0.9, "reward_scale": 2.0, "reward_shift": -1.0}]
    agent = make_learner("sac", random_dataset(), [1, 2], each).agent
    batch = Batch(None, None, torch.full((2, 2), 2.0), None, torch.tensor([[1.0, 0.0]] * 2))
    assert agent.backup(batch, torch.full((2, 2), 10.0)).tolist() == [[11, 2], [12, 3]]


def test_rewards_are_clipped_before_they_are_scaled():
    agent = make_learner(
        "dqn", random_dataset("discrete"), [1], reward_clip=1, reward_scale=2
    ).agent
    batch = Batch(None, None, torch.tensor([[50.0, -50, 0.25]]), None, torch.zeros(1, 3))
    assert agent.backup(batch, torch.ones(1, 3)).tolist() == [[2, -2, 0.5]]


def test_cql_penalty_leaves_the_actor_alone_and_covers_the_action_box():
    learner = make_learner("cql", random_dataset(), [1])
    agent, batch = learner.agent, learner.replay.sample(torch.arange(48)[None])
    agent.values_and_gap(batch)[1].sum().backward()
    assert all(weight.grad is None for weight in agent.policy.parameters())
    assert all(weight.grad is not None for weight in agent.critics.parameters())

    actions, log_densities = agent.proposals(batch)
    assert -1 <= actions[:, 20:].min() < -0.98
    assert 0.98 < actions[:, 20:].max() <= 1
    np.testing.assert_allclose(log_densities[:, 20:], -3 * math.log(2), rtol=1e-6)


def test_each_network_is_initialised_from_its_own_fan_in():
    first = make_learner("sac", random_dataset(), list(range(10))).agent.critics.net.layers[0]
    assert first.weight.abs().max().item() == pytest.approx(1 / math.sqrt(5 + 3), rel=0.01)
    assert len(first.weight[:, 0, 0].unique()) == 20


@given(st.lists(st.integers(0, 10 * BLOCK), min_size=1, max_size=5), st.integers(-5, 2**40))
def test_noise_is_a_function_of_seed_purpose_and_step(steps, seed):
    wandering, direct = Noise([seed + 1, seed], CPU), Noise([seed], CPU)
    for step in steps:
        wandering.seek(step)
        other, drawn = wandering.normal("other", 4), wandering.normal("own", 4)
    direct.seek(steps[-1])
    assert torch.equal(direct.normal("own", 4)[0], drawn[1])
    assert not torch.equal(drawn[0], drawn[1])
    assert not torch.equal(drawn, other)


def test_batches_cover_every_transition_evenly_and_nothing_else():
    dataset = random_dataset()
    learner, rewards = make_learner("bc", dataset, [1]), []
    for step in range(100):
        learner.noise.seek(step)
        rewards.append(learner.replay.sample(learner.noise.integers("batch", 600)).rewards)
    values, counts = torch.cat(rewards).unique(return_counts=True)
    assert values.tolist() == sorted(dataset.rewards[dataset.transition_rows()])
    assert 140 < counts.min() <= counts.max() < 270  # about 200 each


def test_jobs_share_gpus_one_at_a_time(tmp_path):
    names, holders, seen = [f"{tmp_path}-0", f"{tmp_path}-1"], [], []
    both_busy = threading.Barrier(2, timeout=30)

    def job():
        with claim_slot(names) as index:
            holders.append(index)
            both_busy.wait()
            seen.append(sorted(holders))
            both_busy.wait()
            holders.remove(index)

    jobs = [threading.Thread(target=job) for _ in range(4)]
    [each.start() for each in jobs]
    [each.join() for each in jobs]
    assert seen == [[0, 1]] * 4


def test_a_killed_job_frees_its_gpu(tmp_path):
    names = [f"{tmp_path}-0", f"{tmp_path}-1"]
    script = (
        "from stitchrl.training.device import claim_slot\n"
        f"with claim_slot({names!r}) as index: print(index, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as job:
        assert job.stdout.readline() == b"0\n"
        with claim_slot(names) as index:
            assert index == 1
        job.kill()
    with claim_slot(names) as index:
        assert index == 0


def test_gpus_are_named_within_an_inherited_mask(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5, 3")
    assert visible_gpus() == ["5", "3"]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # as with too old a driver
    assert visible_gpus() == []


@pytest.mark.parametrize("norm", [None, "before_relu"])
@pytest.mark.parametrize(("rows", "sizes"), [(1100, [23, 257, 130, 1]), (32, [900, 300, 40])])
def test_large_networks_compute_what_plain_layers_do(rows, sizes, norm):
    """These sizes are computed in pieces, and by oneDNN where it is used."""
    torch.manual_seed(0)
    net = MLP([torch.Generator().manual_seed(seed) for seed in range(4)], sizes, norm=norm)
    x = torch.randn(4, rows, sizes[0], requires_grad=True)
    plain = x.double()
    for layer in net.layers:
        plain = plain @ layer.weight.double().mT + layer.bias
        if layer is not net.layers[-1]:
            normed = torch.nn.functional.layer_norm(plain, plain.shape[2:])
            plain = (normed * layer.gain + layer.offset if norm else plain).relu()
    ours, inputs = net(x), [x, *net.parameters()]
    torch.testing.assert_close(ours, plain.float())
    torch.testing.assert_close(net(x[::2], frozen=True, every=2), ours[::2])
    gradients = (torch.autograd.grad(each.square().mean(), inputs) for each in (ours, plain))
    for own, expected in zip(*gradients, strict=True):
        assert (own - expected).norm() < 3e-3 * expected.norm()  # rounding flips a few ReLUs


@pytest.mark.parametrize("agent", ["cql", "calql"])
def test_resampling_keeps_the_penalty_and_on_average_its_gradient(agent):
    dataset, found = random_dataset(), {}
    for count in (None, 2):
        own = make_learner(agent, dataset, [1], action_samples=3, gradient_samples=count).agent
        learner = make_learner(agent, dataset, [1], action_samples=3)
        batch = own.view(learner.replay.sample(torch.arange(48)[None]))
        proposals, gradients = own.proposals(batch), []
        own.proposals = lambda batch, same=proposals: same
        for step in range(300 if count else 1):
            own.noise.seek(step)
            gap = own.values_and_gap(batch)[1]
            parts = torch.autograd.grad(gap.sum(), list(own.critics.parameters()))
            gradients.append(torch.cat([part.flatten() for part in parts]))
        found[count] = gap, torch.stack(gradients)
    (gap, [exact]), (resampled_gap, drawn) = found.values()
    torch.testing.assert_close(resampled_gap, gap)
    assert (drawn.mean(0) - exact).norm() < 0.15 * (drawn - exact).norm(dim=1).mean()


def test_a_trace_of_large_networks_gives_the_same_bits():
    sizes = {
        "hidden": (256, 256),
        "batch_size": 256,
        "action_samples": 2,
        "critic_norm": "after_relu",
    }
    eager, traced = (make_learner("cql", random_dataset(), [1, 2], **sizes) for _ in range(2))
    prepare_updates(traced)
    traced.agent.update = None
    states = (advance(each, 3).agent.state_dict() for each in (eager, traced))
    torch.testing.assert_close(*states, rtol=0, atol=0)


@pytest.mark.slow
def test_a_compiled_update_stays_close_to_the_eager_one():
    eager, compiled = (
        make_learner("bc", random_dataset(), [1, 2], compile=c) for c in (None, True)
    )
    prepare_updates(compiled)
    compiled.agent.update = None
    states = (advance(each, 40).agent.state_dict() for each in (eager, compiled))
    torch.testing.assert_close(*states, rtol=1e-3, atol=2e-5)


def test_a_slurm_job_that_was_given_no_gpu_takes_none(monkeypatch):
    monkeypatch.setattr(device, "visible_gpus", lambda: ["0", "1"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert device.usable_gpus("auto") == []
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    assert device.usable_gpus("auto") == ["0", "1"]
