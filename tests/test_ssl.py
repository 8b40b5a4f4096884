"""CURL, SPR and SGI against their formulas, written plainly for one member."""

import pytest
import torch
import torch.nn.functional as F
from packs import advance, make_learner, random_dataset

import stitchrl
from stitchrl.training import tensors

M, B, K = 1, 12, 3  # the member of a pack of two, the batch and the horizon
AGENT = {"continuous": "sac", "discrete": "dqn", "pixels": "dqn"}


def linear(layer, x, index=M):
    return F.linear(x, layer.weight[index], layer.bias[index, 0])


def convolve(cnn, x):
    for layer, stride in zip(cnn.layers, (4, 2, 1), strict=True):
        x = F.conv2d(x, layer.weight[M], layer.bias[M], stride).relu()
    return x


def encode(encoder, s, a, data):
    def trunk(x, index):
        for layer in encoder.layers:
            x = linear(layer, x, index).relu()
        return x

    if data == "continuous":
        return (trunk(torch.cat([s, a], 1), 2 * M) + trunk(torch.cat([s, a], 1), 2 * M + 1)) / 2
    return trunk(convolve(encoder.convolutions, s).flatten(1) if data == "pixels" else s, M)


def normalise(kind, norm, z):
    if kind == "batch":
        return F.batch_norm(z, None, None, norm.weight[M], norm.bias[M], training=True)
    if kind == "layer":
        return F.layer_norm(z, z.shape[1:], norm.weight[M, 0], norm.bias[M, 0])
    if kind == "min_max":
        flat = z.flatten(1) - z.flatten(1).amin(1, keepdim=True)
        return (flat / flat.amax(1, keepdim=True)).view_as(z)
    return z


def prepared(agent, data, ssl, **settings):
    """With every weight and momentum copy moved off its start."""
    learner = make_learner(agent, random_dataset(data), [1, 2], batch_size=B, ssl=ssl, **settings)
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weight in learner.agent.parameters():
            weight.add_(0.02 * torch.randn(weight.shape, generator=generator))
    draws = torch.randint(10**9, (2, B), generator=generator)
    return learner.agent, learner.agent.view(learner.replay.sample(draws, learner.horizon))


def assert_same_loss_and_gradients(ours, plain, weights):
    assert ours.item() == pytest.approx(plain.item(), rel=1e-4, abs=1e-6)
    gradients = [torch.autograd.grad(loss, weights, retain_graph=True) for loss in (ours, plain)]
    largest = max(gradient.norm() for gradient in gradients[1])
    for found, expected in zip(*gradients, strict=True):
        assert (found - expected).norm() <= 1e-4 * expected.norm() + 1e-6 * largest


@pytest.mark.parametrize("kind", ["none", "layer", "batch"])
@pytest.mark.parametrize("data", AGENT)
def test_curl(data, kind):
    agent, batch = prepared(AGENT[data], data, {"kind": "curl", "normalise": kind})
    curl = agent.ssl
    query, key = (curl.views.afresh(name, batch.raw.observations)[M] for name in ("query", "key"))
    assert not torch.equal(query, key)
    assert torch.equal(batch.observations, agent.unaugmented(batch).observations)

    q = normalise(kind, curl.norm, encode(curl.encoder, query, batch.actions[M], data))
    k = normalise(
        kind, curl.momentum_norm, encode(curl.momentum_encoder, key, batch.actions[M], data)
    )
    plain = F.cross_entropy(q @ curl.bilinear[M] @ k.detach().T, torch.arange(B))
    weights = [*curl.encoder.parameters(), *curl.own_weights()]
    assert_same_loss_and_gradients(curl.loss(batch)[M], plain, weights)


def plain_rollout(spr, batch, data, kind):
    pixels, h = data == "pixels", spr.transition
    s = [batch.observations[M], batch.next_observations[M], *batch.window.later[M].split(B)]
    a = batch.window.actions[M]

    def f(encoder, norm, k):
        z = convolve(encoder.convolutions, s[k]) if pixels else encode(encoder, s[k], a[k], data)
        return normalise(kind, norm, z)

    def step(z, action):
        action = action if data == "continuous" else F.one_hot(action, 4).float()
        if not pixels:
            x = normalise("batch", h.norm, F.linear(torch.cat([z, action], 1), h.first.weight[M]))
            return linear(h.second, x.relu()).relu()
        x = torch.cat([z, action[:, :, None, None].expand(-1, -1, *z.shape[2:])], 1)
        x = normalise("batch", h.norm, F.conv2d(x, h.first.weight[M], padding=1))
        return F.conv2d(x.relu(), h.second.weight[M], h.second.bias[M], padding=1).relu()

    g = spr.encoder.layers[0] if pixels else spr.projection
    momentum_g = spr.momentum_encoder.layers[0] if pixels else spr.momentum_projection
    z, loss, pairs = f(spr.encoder, spr.norm, 0), 0, []
    for k in range(1, K + 1):
        target = linear(
            momentum_g, f(spr.momentum_encoder, spr.momentum_norm, k).flatten(1)
        ).detach()
        pairs.append(torch.cat([linear(g, z.flatten(1)), target], 1))
        z = normalise(kind, spr.norm, step(z, a[k - 1]))
        prediction = linear(spr.prediction, linear(g, z.flatten(1)))
        loss -= (batch.window.known[M, k - 1] * F.cosine_similarity(prediction, target)).mean()
    return loss, pairs


@pytest.mark.parametrize("kind", ["none", "layer", "batch", "min_max"])
@pytest.mark.parametrize("data", AGENT)
def test_spr(data, kind):
    agent, batch = prepared(AGENT[data], data, {"kind": "spr", "normalise": kind, "horizon": K})
    assert not batch.window.known[M].all()
    plain, _ = plain_rollout(agent.ssl, batch, data, kind)
    weights = [*agent.ssl.encoder.parameters(), *agent.ssl.own_weights()]
    assert_same_loss_and_gradients(agent.ssl.loss(batch)[M], plain, weights)


@pytest.mark.parametrize("data", AGENT)
def test_sgi_pre_training(data, monkeypatch):
    ssl = {"kind": "spr", "normalise": "batch", "horizon": K}
    agent, batch = prepared("sgi", data, ssl, critics=2)
    prediction, pairs = plain_rollout(agent.spr, batch, data, "batch")
    inverse = 0
    for pair, action, known in zip(
        pairs, batch.window.actions[M], batch.window.known[M], strict=False
    ):
        guess = linear(agent.inverse.layers[1], linear(agent.inverse.layers[0], pair).relu())
        if data == "continuous":
            inverse += (known * (guess - action).square().mean(1)).mean() / K
        else:
            inverse += (known * F.cross_entropy(guess, action, reduction="none")).mean() / K

    minimised = []
    monkeypatch.setattr(agent.optimiser, "minimise", minimised.append)
    monkeypatch.setattr(agent.spr, "refresh", lambda: None)
    agent.update(batch, 0)
    assert_same_loss_and_gradients(
        minimised[0][M], 2 * prediction + inverse, agent.optimiser.weights
    )


@pytest.mark.parametrize(
    ("settings", "weight", "momentum"),
    [
        ({"ssl": {"kind": "curl"}, "augment": {"kind": "amplitude"}}, 1, 0.01),
        ({"ssl": {"kind": "spr"}}, 2, 0.01),
        ({"ssl": {"kind": "spr"}, "augment": {"kind": "amplitude"}}, 2, 1),
        ({"ssl": {"kind": "sgi"}, "augment": {"kind": "amplitude"}}, 2, 0.01),
    ],
)
def test_one_step_on_both_losses_and_then_the_momentum_copy(
    settings, weight, momentum, monkeypatch
):
    settings = settings | {"ssl": settings["ssl"] | {"normalise": "layer"}}
    agent, batch = prepared("cql", "continuous", **settings)
    minimise, minimised = agent.critic_optimiser.minimise, []
    monkeypatch.setattr(
        agent.critic_optimiser, "minimise", lambda loss: (minimised.append(loss), minimise(loss))
    )
    copies = {
        name: each.clone() for name, each in agent.ssl.named_parameters() if "momentum" in name
    }
    metrics = agent.update(batch, 0)
    expected = metrics["td_loss"] + metrics["penalty"] + weight * metrics["ssl_loss"]
    torch.testing.assert_close(minimised, [expected])

    originals = dict(agent.ssl.named_parameters()) | dict(
        agent.critics.net.named_parameters("encoder")
    )
    assert len(copies) >= 6
    for name, before in copies.items():
        expected = (1 - momentum) * before + momentum * originals[name.removeprefix("momentum_")]
        torch.testing.assert_close(agent.ssl.get_parameter(name), expected)


def test_a_hidden_action_does_not_reach_the_encoder():
    for hidden in (False, True):
        agent, batch = prepared("sac", "continuous", {"kind": "curl", "hide_action": hidden})
        before = agent.ssl.loss(batch)
        batch.actions.neg_()
        assert torch.equal(agent.ssl.loss(batch), before) == hidden


@pytest.mark.parametrize(
    ("agent", "data", "network", "target"),
    [
        ("cql", "continuous", "critics.net", "target_critics.net"),
        ("cql", "pixels", "policy.net", "target_network.net"),
        ("bc", "continuous", "policy.net", None),
    ],
)
def test_sgi_hands_its_encoder_to_the_agent_which_trains_it_slowly(
    agent, data, network, target, tmp_path
):
    rate = {"lr" if agent == "bc" else "critic_lr": 3e-3}
    settings = {"ssl": {"kind": "sgi", "pretrain_steps": 7}, "hidden": [16], "batch_size": 8}
    stitchrl.train(random_dataset(data), agent, 1, 1, tmp_path, **settings, **rate)
    states = [tensors.load(path) for path in tmp_path.glob("store/runs/*/state.safetensors")]
    [(tuned, _), (pretrained, _)] = sorted(states, key=lambda each: each[1]["step"])
    assert sorted(record["step"] for _, record in states) == [1, 7]

    # Adam's first step moves a weight by its learning rate.
    first = pretrained["encoder.layers.0.weight"]
    assert (tuned[f"{network}.layers.0.weight"] - first).abs().max() == pytest.approx(
        1e-3, rel=0.01
    )
    moved = tuned["ssl.prediction.weight"] - pretrained["spr.prediction.weight"]
    assert moved.abs().max() == pytest.approx(1e-3, rel=0.01)
    fresh = make_learner(agent, random_dataset(data), [1], hidden=[16]).agent.state_dict()
    head = f"{network}.layers.1.weight"
    assert (tuned[head] - fresh[head]).abs().max() == pytest.approx(3e-3, rel=0.01)
    if target:
        assert (tuned[f"{target}.layers.0.weight"] - first).abs().max() < 1e-5


def test_spr_with_a_horizon_of_one():
    settings = {"ssl": {"kind": "spr", "horizon": 1}, "augment": {"kind": "shift"}, "batch_size": 4}
    learner = advance(make_learner("bc", random_dataset("pixels"), [1], **settings), 2)
    assert (abs(learner.read_metrics()["ssl_loss"][1]) <= 1).all()
