"""Each augmentation against its definition, and the ways in which a batch shares its draws."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from packs import advance, make_learner, random_dataset, state_of

from stitchrl.agents.value import td_loss
from stitchrl.augment import transforms
from stitchrl.training.batch import Batch

SEEDS, SIDES = st.integers(0, 2**32), st.integers(36, 90)
KINDS = [("crop", "pixels"), ("shift", "pixels"), ("cutout", "pixels"), ("amplitude", "pixels")]
KINDS += [("amplitude", "continuous"), ("gaussian", "continuous"), ("cutout", "continuous")]


def drawn(seed, height, width, count, samples=3):
    generator = torch.Generator().manual_seed(seed)
    frames = torch.randint(1, 256, (2, samples, 4, height, width), generator=generator).byte()
    return frames, torch.rand(2, samples, count, generator=generator), torch.ones(2, samples).bool()


def each_sample(*tensors):
    return zip(*(tensor.flatten(0, 1).numpy() for tensor in tensors), strict=True)


def padded(stack, by):
    return np.pad(stack, [(0, 0), (by, by), (by, by)], mode="edge")


@given(SEEDS, SIDES, SIDES)
def test_crop_cuts_and_then_replicates_the_edge(seed, height, width):
    frames, draws, on = drawn(seed, height, width, 2)
    for stack, draw, result in each_sample(frames, draws, transforms.crop(frames, draws, on)):
        top, left = (5 * draw).astype(int)
        cut = stack[:, top : top + height - 4, left : left + width - 4]
        np.testing.assert_array_equal(result, padded(cut, 2))


@given(SEEDS, SIDES, SIDES)
def test_shift_replicates_the_edge_and_then_cuts(seed, height, width):
    frames, draws, on = drawn(seed, height, width, 2)
    for stack, draw, result in each_sample(frames, draws, transforms.shift(frames, draws, on)):
        top, left = (9 * draw).astype(int)
        np.testing.assert_array_equal(result, padded(stack, 4)[:, top:, left:][:, :height, :width])


@given(SEEDS, SIDES, SIDES)
def test_cutout_zeroes_one_rectangle_in_every_frame(seed, height, width):
    frames, draws, on = drawn(seed, height, width, 4)
    for stack, result in each_sample(frames, transforms.cutout(frames, draws, on)):
        rows, columns = np.nonzero(result[0] == 0)
        assert 10 <= np.ptp(rows) + 1 <= 30
        assert 10 <= np.ptp(columns) + 1 <= 30
        stack = stack.copy()
        stack[:, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1] = 0
        np.testing.assert_array_equal(result, stack)


def test_cutout_takes_every_size_and_reaches_every_edge():
    frames, draws, on = drawn(0, 40, 40, 4, samples=500)
    cut = (transforms.cutout(frames, draws, on) == 0)[:, :, 0]
    for lines in (cut.any(2), cut.any(3)):
        assert lines.sum(-1).unique().tolist() == list(range(10, 31))
        assert lines.flatten(0, 1).any(0).all()


def views(kind, data, rows=400, agent=None, **augment):
    """One observation as s and as s', clean and as the losses see it."""
    agent = agent or ("dqn" if data == "pixels" else "sac")
    learner = make_learner(agent, random_dataset(data), [1, 2], augment={"kind": kind, **augment})
    raw = learner.replay.sample(torch.arange(rows).repeat(2, 1))
    twice = Batch(raw.observations, raw.actions, raw.rewards, raw.observations, raw.continues)
    return learner.agent.policy.scale(raw.observations), learner.agent.view(twice), raw


def changed(left, right):
    return (left != right).flatten(2).any(2)


@pytest.mark.parametrize(("kind", "data"), KINDS)
def test_same_and_p_aug(kind, data):
    clean, shared, raw = views(kind, data, same=True, p_aug=0.5)
    assert torch.equal(shared.observations, shared.next_observations)
    assert 0.42 < changed(shared.observations, clean).float().mean() < 0.56
    assert not torch.equal(*shared.observations)  # each member draws for itself
    assert torch.equal(shared.actions, raw.actions)
    assert torch.equal(shared.rewards, raw.rewards)

    _, apart, _ = views(kind, data, p_aug=0.5)
    both = changed(apart.observations, clean) & changed(apart.next_observations, clean)
    assert 0.18 < both.float().mean() < 0.31


def test_the_sizes_of_the_changes_to_vectors():
    clean, scaled, _ = views("amplitude", "continuous", min=0.5, max=1.5)
    factors = scaled.observations / clean
    assert factors.std(2).max() < 1e-6
    assert [factors.min(), factors.mean(), factors.max()] == pytest.approx([0.5, 1, 1.5], abs=0.03)
    _, scaled, _ = views("amplitude", "continuous", per_dimension=True)
    assert (scaled.observations / clean).std(2).min() > 0.005

    noise = views("gaussian", "continuous", sigma=0.3)[1].observations - clean
    assert [noise.mean(), noise.std(2).square().mean()] == pytest.approx([0, 0.09], abs=0.01)
    assert ((views("cutout", "continuous")[1].observations == 0).sum(2) == 1).all()


@pytest.mark.parametrize(
    ("data", "addition"),
    [
        ("continuous", {"augment": {"kind": "amplitude", "p_aug": 0}}),
        ("continuous", {"augment": {"kind": "gaussian", "sigma": 0, "critic_only": True}}),
        ("continuous", {"ssl": {"kind": "curl", "weight": 0}}),
        ("continuous", {"ssl": {"kind": "spr", "weight": 0, "normalise": "batch"}}),
        ("pixels", {"augment": {"kind": "crop", "p_aug": 0}}),
    ],
)
def test_an_add_on_that_is_turned_down_leaves_plain_cql(data, addition):
    settings = {"action_samples": 2, "batch_size": 8}
    plain, added = (
        state_of(advance(make_learner("cql", random_dataset(data), [1], **settings | own), 5), 0)
        for own in ({}, addition)
    )
    torch.testing.assert_close({name: added[name] for name in plain}, plain, rtol=0, atol=0)


def test_k_aug_averages_the_targets_with_an_action_chosen_for_each_draw():
    augment = {"kind": "gaussian", "sigma": 1, "k_aug": 3, "same": True}
    learner = make_learner("cql", random_dataset("discrete"), [1], augment=augment, quantiles=4)
    agent = learner.agent
    batch = agent.view(learner.replay.sample(torch.arange(48)[None]))
    clean = agent.unaugmented(batch)
    draws = [batch.next_observations, *batch.other_successors]
    noises = [each - clean.next_observations for each in draws]
    torch.testing.assert_close(noises[0], batch.observations - clean.observations)
    assert all(changed(noises[k], noises[k - 1]).all() for k in range(3))

    expected = 0
    for successors in draws:
        best = agent.policy(successors).view(48, 4, 4).mean(2).argmax(1)
        quantiles = agent.target_network(successors).view(48, 4, 4)[range(48), best]
        expected += (batch.rewards.T + 0.99 * batch.continues.T * quantiles) / 3
    torch.testing.assert_close(agent.targets(batch)[0], expected)


@pytest.mark.parametrize("data", ["continuous", "discrete"])
@pytest.mark.parametrize("no_c_aug", [False, True])
def test_no_c_aug_spares_the_penalty_and_not_the_td_loss(data, no_c_aug):
    augment = {"kind": "gaussian", "sigma": 1}
    learner = make_learner(
        "cql", random_dataset(data), [1], augment=augment | {"no_c_aug": no_c_aug}
    )
    plain = make_learner("cql", random_dataset(data), [1]).agent
    batch = learner.agent.view(learner.replay.sample(torch.arange(48)[None]))

    def losses(agent, batch):
        return (agent.loss if data == "discrete" else agent.critic_loss)(batch, 0)[1]

    ours, on_noisy = losses(learner.agent, batch), losses(plain, batch)
    on_clean = losses(plain, plain.view(batch.raw))
    assert not torch.isclose(on_clean["penalty"], on_noisy["penalty"], rtol=1e-4)
    torch.testing.assert_close(ours["penalty"], (on_clean if no_c_aug else on_noisy)["penalty"])
    torch.testing.assert_close(ours["td_loss"], on_noisy["td_loss"])
    if data == "continuous":
        q = plain.critics(batch.observations, batch.actions)
        torch.testing.assert_close(ours["td_loss"], td_loss(q, plain.targets(batch)))


@pytest.mark.parametrize("critic_only", [False, True])
def test_the_actor_sees_the_augmented_batch_unless_it_is_spared(critic_only):
    augment = {"kind": "gaussian", "sigma": 1, "critic_only": critic_only}
    learner = make_learner("td3bc", random_dataset(), [1], augment=augment)
    batch = learner.agent.view(learner.replay.sample(torch.arange(48)[None]))
    seen = (learner.agent.unaugmented(batch) if critic_only else batch).observations
    expected = (learner.agent.policy.best(seen) - batch.actions).square().mean()
    assert learner.agent.update_actor(batch)["bc_loss"].item() == pytest.approx(expected.item())
