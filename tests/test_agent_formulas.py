"""Agents that d3rlpy lacks, or defines otherwise, against their losses written plainly."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from packs import advance, make_learner, random_dataset
from torch.distributions import (
    Categorical,
    MixtureSameFamily,
    Normal,
    TanhTransform,
    TransformedDistribution,
    kl_divergence,
)

from stitchrl.nets.optim import Adam

M = 1  # the member under test, of two
B, D = 48, 3
GAMMA = 0.9


def mlp(net, index, *inputs, activation=F.relu):
    x = torch.cat(inputs, dim=-1)
    for layer in net.layers:
        output = F.linear(x, layer.weight[index], layer.bias[index, 0])
        x = activation(output)
    return output


def squashed(distribution):
    return TransformedDistribution(distribution, TanhTransform(cache_size=1))


class Plain:
    """One member of a pack, seen through ordinary torch."""

    def __init__(self, agent, kind="continuous", own=None, **settings):
        if agent not in ("behaviour", "dynamics"):
            own = {"discount": GAMMA} | (own or {})
        self.learner = make_learner(
            agent, random_dataset(kind), [1, 2], [{}, own or {}], **settings
        )
        self.agent = advance(self.learner, 3).agent
        for name, weight in self.agent.named_parameters():
            if name.startswith("target_"):  # else a mix-up with their networks would not show
                weight.data.mul_(0.8)
        self.tick = self.agent.begin(3, 3)
        draws = self.agent.noise.integers("batch", self.agent.rows)
        self.batch = self.agent.view(self.learner.replay.sample(draws))
        self.s, self.a, self.r, self.s2, self.continues = (
            column[M] for column in list(vars(self.batch).values())[:5]
        )

    def normal(self, purpose, *shape):
        return self.agent.noise.normal(purpose, *shape or (B, D))[M]

    def q(self, s, a, critics=None):
        net = (critics or self.agent.critics).net
        return torch.stack([mlp(net, 2 * M + i, s, a).squeeze(-1) for i in range(2)])

    def target_q(self, s, a):
        return self.q(s, a, self.agent.target_critics).min(0).values

    def pi(self, s):
        mean, log_std = mlp(self.agent.policy.net, M, s).chunk(2, dim=-1)
        return Normal(mean, log_std.clamp(-20, 2).exp())

    def sample(self, purpose, s, *shape):
        pi = self.pi(s)
        action = (pi.mean + pi.stddev * self.normal(purpose, *shape)).tanh()
        return action, squashed(pi).log_prob(action).sum(-1)

    def behaviour(self, s):
        outputs = mlp(self.agent.behaviour.net, M, s).unflatten(-1, (3, -1, D)).mT
        logits, mean, log_std = outputs.unbind(-3)
        return MixtureSameFamily(
            Categorical(logits=logits), Normal(mean, log_std.clamp(-5, 2).exp())
        )

    def backup(self, values):
        return self.r + GAMMA * self.continues * values

    def td(self, q, next_values):
        return sum(F.mse_loss(each, self.backup(next_values).detach()) for each in q)

    def check(self, monkeypatch, **formulas):
        """Each named optimiser steps once, in this order, on the formula's loss and gradients."""
        steps, minimise = iter(formulas.items()), Adam.minimise

        def checked(optimiser, losses):
            name, formula = next(steps)
            assert optimiser is getattr(self.agent, name)
            with torch.enable_grad():
                pair = losses.view(2, -1)[M].sum(), formula()
            ours, plain = (
                [loss.detach(), *torch.autograd.grad(loss, optimiser.weights, retain_graph=True)]
                for loss in pair
            )
            for own, expected in zip(ours, plain, strict=True):
                assert expected.norm() > 0
                assert (own - expected).norm() <= 1e-4 * expected.norm(), name
            minimise(optimiser, losses)

        monkeypatch.setattr(Adam, "minimise", checked)
        self.agent.update(self.batch, self.tick)
        assert next(steps, None) is None

    def sac_steps(self, value):
        def temperature():
            return self.agent.log_temperature[M].exp()

        def actor():
            action, log_prob = self.sample("actor", self.s)
            return (temperature().detach() * log_prob - value(action)).mean()

        return {
            "temperature_optimiser": lambda: (
                -temperature() * (self.sample("actor", self.s)[1].detach() - D).mean()
            ),
            "actor_optimiser": actor,
        }


def test_awac(monkeypatch):
    p = Plain("awac", own={"temperature": 0.02, "max_weight": 3.0})

    def pi(s):
        return Normal(mlp(p.agent.policy.net, M, s), p.agent.spread[M].exp())

    def draw(purpose, s):
        return (pi(s).mean + pi(s).stddev * p.normal(purpose)).clamp(-1, 1)

    def actor():
        advantage = p.q(p.s, p.a).amin(0) - p.q(p.s, draw("actor", p.s)).amin(0)
        weight = (advantage / 0.02).exp().clamp(max=3).detach()
        assert 0 < (weight == 3).sum() < B
        return -(weight * pi(p.s).log_prob(p.a).sum(1)).mean()

    p.check(
        monkeypatch,
        critic_optimiser=lambda: p.td(p.q(p.s, p.a), p.target_q(p.s2, draw("target", p.s2))),
        actor_optimiser=actor,
    )


@pytest.mark.parametrize(("penalty", "warmup"), [("policy", 3), ("value", 3), ("value", 4)])
def test_brac(penalty, warmup, monkeypatch):
    p = Plain("brac", own={"alpha": 0.7}, penalty=penalty, warmup=warmup)

    def divergence(purpose, s):
        actions, log_probs = p.sample(purpose, s, 4, B, D)
        return (log_probs - squashed(p.behaviour(s)).log_prob(actions).sum(-1)).mean(0)

    def critic():
        value = p.target_q(p.s2, p.sample("target", p.s2)[0])
        if penalty == "value":
            value = value - 0.7 * divergence("later divergence", p.s2)
        return p.td(p.q(p.s, p.a), value)

    def actor():
        q = p.q(p.s, p.sample("actor", p.s)[0]).amin(0) if warmup == 3 else 0
        return (0.7 * divergence("divergence", p.s) - q).mean()

    p.check(monkeypatch, critic_optimiser=critic, actor_optimiser=actor)


def test_bracs_divergence_tends_to_the_closed_form():
    p = Plain("brac", divergence_samples=1000)
    observations = p.batch.observations
    sampled = p.agent.divergence("divergence", observations, p.agent.policy.gaussian(observations))
    cloned = p.behaviour(p.s).component_distribution
    exact = kl_divergence(p.pi(p.s), Normal(cloned.mean[..., 0], cloned.stddev[..., 0])).sum(1)
    assert sampled[M].mean().item() == pytest.approx(exact.mean().item(), rel=0.1)


def test_fisher_brc(monkeypatch):
    p = Plain("fisher_brc", own={"gradient_penalty": 30.0})

    def log_mu(s, a):
        return squashed(p.behaviour(s)).log_prob(a).sum(-1)

    def critic():
        later = p.sample("target", p.s2)[0]
        td = p.td(p.q(p.s, p.a) + log_mu(p.s, p.a), p.target_q(p.s2, later) + log_mu(p.s2, later))
        b = p.sample("penalty", p.s)[0].detach().requires_grad_()
        slopes = [torch.autograd.grad(o.sum(), b, create_graph=True)[0] for o in p.q(p.s, b)]
        return td + 30 * sum(slope.square().sum(1).mean() for slope in slopes)

    steps = p.sac_steps(lambda action: p.q(p.s, action).amin(0) + log_mu(p.s, action))
    p.check(monkeypatch, critic_optimiser=critic, **steps)


def test_the_behaviour_model(monkeypatch):
    p = Plain("behaviour", components=3, entropy_bonus=True)

    def entropy():
        mixture = p.behaviour(p.s)
        uniform = p.agent.noise.uniform("component", B, D)[M, ..., None]
        chosen = torch.searchsorted(mixture.mixture_distribution.probs.cumsum(-1), uniform)
        each = mixture.component_distribution
        u = (each.mean + each.stddev * p.normal("draw")[..., None]).gather(-1, chosen).squeeze(-1)
        return -squashed(mixture).log_prob(u.tanh()).sum(1).mean()

    temperature, before = p.agent.log_temperature[M].exp(), entropy().detach()
    p.check(
        monkeypatch,
        optimiser=lambda: (
            -squashed(p.behaviour(p.s)).log_prob(p.a).sum(1).mean()
            - temperature.detach() * entropy()
        ),
        temperature_optimiser=lambda: temperature * (before + D),
    )


def test_bcq(monkeypatch):
    p = Plain("bcq", own={"max_perturbation": 0.2}, target_candidates=4)

    def decode(s, z):
        return mlp(p.agent.policy.decoder, M, s, z).tanh()

    def candidate(s, z, net):
        b = decode(s, z.clamp(-0.5, 0.5))
        return (b + 0.2 * mlp(net, M, s, b).tanh()).clamp(-1, 1)

    def vae():
        mean, log_std = mlp(p.agent.vae_encoder, M, p.s, p.a).chunk(2, dim=1)
        z = mean + log_std.exp() * p.normal("vae", B, 2 * D)
        kl = kl_divergence(Normal(mean, log_std.exp()), Normal(0, 1)).mean()
        return F.mse_loss(decode(p.s, z), p.a) + 0.5 * kl

    def critic():
        values = []
        for z in p.normal("target", 4 * B, 2 * D).chunk(4):
            q = p.q(p.s2, candidate(p.s2, z, p.agent.target_perturbation), p.agent.target_critics)
            values.append(0.75 * q.amin(0) + 0.25 * q.amax(0))
        return p.td(p.q(p.s, p.a), torch.stack(values).amax(0))

    def actor():
        z = p.normal("actor", B, 2 * D)
        return -p.q(p.s, candidate(p.s, z, p.agent.policy.net))[0].mean()

    p.check(monkeypatch, vae_optimiser=vae, critic_optimiser=critic, actor_optimiser=actor)
    for s, chosen in zip(p.s[:5], p.agent.policy.best(p.batch.observations)[M], strict=False):
        options = candidate(s.expand(100, -1), p.agent.policy.latents[M], p.agent.policy.net)
        torch.testing.assert_close(chosen, options[p.q(s.expand(100, -1), options)[0].argmax()])


def test_discrete_bcq(monkeypatch):
    p = Plain("bcq", "discrete", {"threshold": 0.9, "logit_penalty": 0.2})

    def heads(network, s):
        return mlp(network.net, M, s).view(B, 4, 2).unbind(2)

    def loss():
        q, logits = heads(p.agent.policy, p.s2)
        likely = logits.softmax(1) / logits.softmax(1).amax(1, keepdim=True) > 0.9
        best = q.masked_fill(~likely, -math.inf).argmax(1)
        assert (best != q.argmax(1)).any()
        target = p.backup(heads(p.agent.target_network, p.s2)[0][range(B), best]).detach()
        q, logits = heads(p.agent.policy, p.s)
        cloning = F.cross_entropy(logits, p.a) + 0.2 * logits.square().mean()
        return F.huber_loss(q[range(B), p.a], target) + cloning

    p.check(monkeypatch, critic_optimiser=loss)


@pytest.mark.parametrize(
    ("pessimism", "beta", "warmup"),
    [("relative", 4.0, 2), ("relative", 0.5, 2), ("absolute", 4.0, 2), ("relative", 4.0, 4)],
)
def test_atac(pessimism, beta, warmup, monkeypatch):
    own = {"beta": beta, "temperature": beta}
    p = Plain("atac", own=own, pessimism=pessimism, warmup=warmup, max_norm=2)
    warming = warmup > 3

    def critic():
        q, later = p.q(p.s, p.a), p.sample("target", p.s2)[0].detach()
        residual = (q - p.backup(p.q(p.s2, later))).square().mean(1).sum()
        bellman = (p.td(q, p.target_q(p.s2, later)) + residual) / 2
        if warming:
            return beta * bellman / max(1, beta)
        if pessimism == "relative":
            lowered = p.q(p.s, p.sample("actor", p.s)[0].detach()) - q
        else:
            dataset = random_dataset()
            starts = torch.tensor(dataset.observations[dataset.ages() == 0])
            s0 = p.agent.policy.scale(starts[p.agent.noise.integers("starts", B) % len(starts)])[M]
            lowered = p.q(s0, p.sample("at starts", s0)[0].detach())
        return (lowered.mean(1).sum() + beta * bellman) / max(1, beta)

    def actor():
        action, log_prob = p.sample("actor", p.s)
        gain = squashed(p.pi(p.s)).log_prob(p.a).sum(1) if warming else p.q(p.s, action)[0]
        temperature = p.agent.log_temperature[M].exp().item()
        return (temperature * log_prob - gain).mean() / max(1, temperature)

    p.check(
        monkeypatch,
        critic_optimiser=critic,
        temperature_optimiser=lambda: (
            p.agent.log_temperature[M] * (D - p.sample("actor", p.s)[1].mean().detach())
        ),
        actor_optimiser=actor,
    )
    norms = [layer.weight[2 * M].norm().item() for layer in p.agent.critics.net.layers]
    assert max(norms) == pytest.approx(2, rel=0.01)
    assert min(norms) < 1


def test_atac_restarts_its_actors_optimiser_at_a_slow_rate():
    learner = advance(make_learner("atac", random_dataset(), [1], steps=1_100_000, warmup=3), 3)
    assert learner.agent.actor_lr.item() == pytest.approx(5e-4)
    agent = advance(learner, 2).agent
    counts = agent.actor_optimiser, agent.temperature_optimiser, agent.critic_optimiser
    assert [each.steps.item() for each in counts] == [2, 2, 5]
    paper = make_learner("atac", random_dataset(), [1], steps=1_100_000).settings
    assert (paper.warmup_steps(), paper.slow_lr()) == (100_000, 5e-7)


def test_iqls_actor_rate_falls_as_torchs_cosine_schedule():
    learner = make_learner("iql", random_dataset(), [1], steps=8)
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=3e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 8)
    for _ in range(8):
        assert advance(learner, 1).agent.actor_lr.item() == pytest.approx(schedule.get_last_lr()[0])
        optimiser.step()
        schedule.step()


def test_combo(monkeypatch):
    p = Plain("combo", action_samples=2, model_hidden=(8,), rollout_starts=50, real_share=0.25)

    def critic():
        uniform = 2 * p.agent.noise.uniform("uniform", 2, B, D)[M] - 1
        proposals = [
            p.sample("now", p.s, 2, B, D),
            p.sample("later", p.s2, 2, B, D),
            (uniform, torch.full((2, B), -D * math.log(2))),
        ]
        actions, log_densities = (torch.cat(part).detach() for part in zip(*proposals, strict=True))
        soft_maximum = (p.q(p.s.expand(6, -1, -1), actions) - log_densities).logsumexp(1)
        q = p.q(p.s, p.a)
        td = p.td(q, p.target_q(p.s2, p.sample("target", p.s2)[0]))
        return td + 5 * (soft_maximum.mean(1) - q[:, : B // 4].mean(1)).sum()

    logged = torch.isin(p.r, torch.tensor(random_dataset().rewards))
    assert logged.tolist() == [True] * 12 + [False] * 36
    p.check(monkeypatch, critic_optimiser=critic, **p.sac_steps(lambda a: p.q(p.s, a).amin(0)))


def test_the_dynamics_model(monkeypatch):
    p, dataset = Plain("dynamics", networks=2, hidden=(8, 8, 8, 8)), random_dataset()
    model, rows = p.agent.model, dataset.transition_rows()
    s, terminals = dataset.observations[rows], torch.tensor(dataset.terminals[rows])
    tables = (
        (s, dataset.actions[rows]),
        (dataset.next_observations(rows) - s, dataset.rewards[rows, None]),
    )
    inputs, outputs = (torch.tensor(np.hstack(parts)) for parts in tables)
    inputs, outputs = ((x - x.mean(0)) / x.std(0, correction=0) for x in (inputs, outputs))

    def network_loss(i):
        draws = p.agent.noise.integers("resample", 2, B)[M, i % 2]
        chosen = p.agent.resamples[i][draws % p.agent.resamples.shape[1]]
        assert not torch.isin(chosen, p.agent.held_out[i]).any()
        mean, log_variance, logit = mlp(model, i, inputs[chosen], activation=F.silu).split(6, 1)
        log_variance = model.highest[i] - F.softplus(model.highest[i] - log_variance)
        log_variance = model.lowest[i] + F.softplus(log_variance - model.lowest[i])
        surprise = (mean - outputs[chosen]).square() / log_variance.exp() + log_variance
        surprise[terminals[chosen], :-1] = 0  # this log has no successor for a terminal
        decays = zip([2.5e-5, 5e-5, 7.5e-5, 7.5e-5, 1e-4], model.layers, strict=True)
        return (
            surprise.mean()
            + F.binary_cross_entropy((10 * logit[:, 0]).sigmoid(), terminals[chosen].float())
            + 0.01 * (model.highest[i] - model.lowest[i]).sum()
            + sum(decay * layer.weight[i].square().sum() / 2 for decay, layer in decays)
        )

    p.check(monkeypatch, optimiser=lambda: network_loss(2) + network_loss(3))


def test_a_target_subset_is_two_distinct_critics_drawn_anew():
    learner = make_learner("sac", random_dataset(), [1], critics=4, target_subset=2)
    agent, batch = learner.agent, learner.replay.sample(torch.arange(B)[None])
    every = agent.target_critics(batch.observations, batch.actions)[0]
    pairs = {(i, j): torch.minimum(every[i], every[j]) for i in range(4) for j in range(i)}
    seen = set()
    for step in range(40):
        agent.noise.seek(step)
        found = agent.target_value(batch.observations, batch.actions)[0]
        matching = {pair for pair, lowest in pairs.items() if torch.equal(found, lowest)}
        assert matching
        seen |= matching
    assert seen == set(pairs)


def test_layer_norm_before_the_relu():
    learner = advance(make_learner("sac", random_dataset(), [1], critic_norm="before_relu"), 3)
    layer, x = learner.agent.critics.net.layers[0], torch.randn(2, B, 8)
    linear = F.linear(x[1], layer.weight[1], layer.bias[1, 0])
    plain = F.layer_norm(linear, [40], layer.gain[1, 0], layer.offset[1, 0]).relu()
    torch.testing.assert_close(layer(x)[1], plain)
