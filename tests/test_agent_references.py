"""Given the same weights, batch and noise, losses and gradients equal d3rlpy's."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from packs import make_learner, random_dataset

from stitchrl.agents.dqn import quantile_loss
from stitchrl.nets.optim import Adam

d3rlpy = pytest.importorskip("d3rlpy")

HIDDEN, BATCH, ACTIONS, SAMPLES = [40, 24], 48, 3, 10
MEMBER = 1  # of a pack of two, whose other member has other settings
ENCODER = d3rlpy.models.VectorEncoderFactory(HIDDEN)
ENCODERS = {"actor_encoder_factory": ENCODER, "critic_encoder_factory": ENCODER}


def assert_relative(ours, theirs):
    ours, theirs = torch.as_tensor(ours).flatten(), torch.as_tensor(theirs).flatten()
    assert theirs.norm() > 0
    assert (ours - theirs).norm() <= 1e-4 * theirs.norm()


def linear_layers(network):
    """Weight and bias by layer. d3rlpy's two Gaussian heads are one layer here."""
    layers = [each for each in network.modules() if hasattr(each, "weight")]
    hidden = len(HIDDEN) + sum(isinstance(each, torch.nn.LayerNorm) for each in layers)
    groups = [[layer] for layer in layers[:hidden]] + [layers[hidden:]]
    return [
        [getattr(each, part) for each in group] for group in groups for part in ("weight", "bias")
    ]


class Twin:
    """One member of our pack, and a d3rlpy learner with the same weights."""

    def __init__(self, agent, config, kind="continuous", each=({}, {}), **settings):
        self.learner = make_learner(agent, random_dataset(kind), [1, 2], each, **settings)
        self.agent = self.learner.agent
        self.peer = config.create()
        self.peer.create_impl((5,), self.learner.members.actions.size)
        self.modules = self.peer.impl.modules
        self.pairs = []

    def tie(self, ours, theirs):
        """Copy our weights into their networks, which are a list for the critics."""
        networks = list(theirs) if isinstance(theirs, torch.nn.ModuleList) else [theirs]
        for index, network in enumerate(networks, MEMBER * len(networks)):
            for weight, parts in zip(ours.parameters(), linear_layers(network), strict=True):
                for part, values in zip(
                    parts, weight[index].flatten().chunk(len(parts)), strict=True
                ):
                    part.data.copy_(values.detach().view_as(part))
                self.pairs.append((weight, index, parts))

    def tie_actor_critic(self):
        self.tie(self.agent.policy, self.modules.policy)
        self.tie(self.agent.critics, self.modules.q_funcs)
        with torch.no_grad():  # targets that equal their networks would hide a mix-up of the two
            for name in ("target_critics", "target_policy"):
                for weight in getattr(self.agent, name, torch.nn.Module()).parameters():
                    weight.mul_(0.8)
        self.tie(self.agent.target_critics, self.modules.targ_q_funcs)

    def tie_scalar(self, ours, theirs):
        self.pairs.append((ours, MEMBER, list(theirs.parameters())))

    def update(self, step, draw_noise, monkeypatch):
        """One update on each side. Compares every gradient and weight, and returns the metrics."""
        batch = self.learner.replay.sample(
            torch.randint(10**9, (2, BATCH)), None, self.agent.needs_next_actions
        )
        if batch.next_actions is not None:
            batch.next_actions.nan_to_num_()  # d3rlpy gives zeros where none was logged
        tick = self.agent.begin(step, step)
        ours, theirs = {}, {}
        minimise, adam_step = Adam.minimise, torch.optim.Adam.step

        def record_ours(optimiser, losses):
            gradients = torch.autograd.grad(losses.sum(), optimiser.weights, retain_graph=True)
            ours.update(zip(optimiser.weights, gradients, strict=True))
            minimise(optimiser, losses)

        def record_theirs(optimiser):
            weights = optimiser.param_groups[0]["params"]
            theirs.update((each, each.grad.clone()) for each in weights if each.grad is not None)
            adam_step(optimiser)

        torch.manual_seed(step)
        noise = {name: torch.stack([-draws, draws]) for name, draws in draw_noise().items()}
        with monkeypatch.context() as patch:
            patch.setattr(Adam, "minimise", record_ours)
            patch.setattr(torch.optim.Adam, "step", record_theirs)
            for kind in ("normal", "uniform"):
                patch.setattr(self.agent.noise, kind, lambda name, *shape: noise.pop(name))
            metrics = self.agent.update(batch, tick)
            torch.manual_seed(step)
            peer_metrics = self.peer.impl.update(as_d3rlpy_batch(batch), step)
        assert not noise
        self.agent.begin(step + 1, step + 1)  # where a target network is copied

        compared = 0
        for weight, index, parts in self.pairs:
            assert (weight in ours) == (parts[0] in theirs)
            if weight in ours:
                assert_relative(
                    ours[weight][index], torch.cat([theirs[p].flatten() for p in parts])
                )
                compared += len(parts)
            assert_relative(
                weight[index].detach(), torch.cat([p.detach().flatten() for p in parts])
            )
        assert compared == len(theirs) > 0
        return {name: value[MEMBER].item() for name, value in metrics.items()}, peer_metrics


def as_d3rlpy_batch(batch):
    tensors = list(vars(batch).values())[:5]
    observations, actions, rewards, next_observations, continues = (t[MEMBER] for t in tensors)
    actions = actions.view(BATCH, -1).float()
    return d3rlpy.torch_utility.TorchMiniBatch(
        observations=observations,
        actions=actions,
        rewards=rewards[:, None],
        next_observations=next_observations,
        next_actions=actions if batch.next_actions is None else batch.next_actions[MEMBER],
        returns_to_go=(rewards if batch.returns is None else batch.returns[MEMBER])[:, None],
        terminals=1 - continues[:, None],
        intervals=torch.ones(BATCH, 1),
        device="cpu:0",
    )


def normal(*leading):
    return torch.randn(*leading, BATCH, ACTIONS)


@pytest.mark.parametrize("kind", ["continuous", "discrete"])
def test_bc(kind, monkeypatch):
    config = d3rlpy.algos.BCConfig(encoder_factory=ENCODER)
    if kind == "discrete":  # d3rlpy 2.8 penalises log-probabilities, not logits: see the next test
        config = d3rlpy.algos.DiscreteBCConfig(encoder_factory=ENCODER, beta=0)
    twin = Twin("bc", config, kind, each=[{}, {"logit_penalty": 0.0}])
    twin.tie(twin.agent.policy, twin.modules.imitator)
    for step in range(3):
        ours, theirs = twin.update(step, dict, monkeypatch)
        assert_relative(ours["bc_loss"], theirs["loss"])


def test_discrete_bc_on_pixels_against_the_plain_formula():
    learner = make_learner("bc", random_dataset("pixels"), [1, 2])
    policy, batch = learner.agent.policy, learner.replay.sample(torch.arange(16).view(2, 8))
    ours = learner.agent.classification_loss(batch.map_observations(policy.scale))[MEMBER]

    x = batch.observations[MEMBER] / 255
    for layer, stride in zip(policy.encoder.layers, (4, 2, 1), strict=True):
        x = F.conv2d(x, layer.weight[MEMBER], layer.bias[MEMBER], stride).relu()
    x = x.flatten(1)
    for layer in policy.net.layers:
        logits = F.linear(x, layer.weight[MEMBER], layer.bias[MEMBER, 0])
        x = logits.relu()
    plain = F.cross_entropy(logits, batch.actions[MEMBER]) + 0.5 * logits.square().mean()

    assert_relative(ours.detach(), plain.detach())
    gradients = (torch.autograd.grad(loss, list(policy.parameters())) for loss in (ours, plain))
    for pair in zip(*gradients, strict=True):
        assert_relative(*pair)


def test_sac(monkeypatch):
    config = d3rlpy.algos.SACConfig(initial_temperature=0.5, gamma=0.9, **ENCODERS)
    twin = Twin("sac", config, each=[{}, {"temperature": 0.5, "discount": 0.9}])
    twin.tie_actor_critic()
    twin.tie_scalar(twin.agent.log_temperature, twin.modules.log_temp)
    for step in range(3):
        ours, theirs = twin.update(
            step, lambda: {"target": normal(), "actor": normal()}, monkeypatch
        )
        assert_relative(ours["td_loss"], theirs["critic_loss"])
        assert_relative(ours["actor_loss"], theirs["actor_loss"])
        assert_relative(ours["temperature"], theirs["temp"])


@pytest.mark.parametrize(("name", "tuned"), [("CQL", False), ("CQL", True), ("CalQL", False)])
def test_cql(name, tuned, monkeypatch):
    config = getattr(d3rlpy.algos, f"{name}Config")(
        conservative_weight=2.5,
        alpha_learning_rate=0.05 if tuned else 0,
        alpha_threshold=2 if tuned else 0,
        **ENCODERS,
    )
    tuning = {"target_gap": 2.0, "alpha_lr": 0.05} if tuned else {}
    twin = Twin(name.lower(), config, each=[{}, {"alpha": 2.5}], **tuning)
    twin.tie_actor_critic()
    twin.tie_scalar(twin.agent.log_temperature, twin.modules.log_temp)
    if tuned:
        twin.tie_scalar(twin.agent.log_multiplier, twin.modules.log_alpha)

    def noise():
        return {
            "now": normal(SAMPLES),
            "later": normal(SAMPLES),
            "uniform": torch.rand(BATCH, SAMPLES, ACTIONS).transpose(0, 1),
            "actor": normal(),
        }

    for step in range(3):
        ours, theirs = twin.update(step, noise, monkeypatch)
        assert_relative(ours["penalty"], theirs["conservative_loss"])
        assert_relative(ours["td_loss"] + ours["penalty"], theirs["critic_loss"])
        assert_relative(ours["actor_loss"], theirs["actor_loss"])
        assert_relative(ours["alpha"], 2.5 * theirs["alpha"])


@pytest.mark.parametrize("quantiles", [None, 7])
@pytest.mark.parametrize("name", ["DQN", "DoubleDQN", "DiscreteCQL"])
def test_q_networks(name, quantiles, monkeypatch):
    agent, own, peers = "dqn", {"double": name == "DoubleDQN"}, {}
    if name == "DiscreteCQL":
        agent, own, peers = "cql", {"alpha": 4.0}, {"alpha": 4.0}
    if quantiles:
        peers["q_func_factory"] = d3rlpy.models.QRQFunctionFactory(n_quantiles=quantiles)
    config = getattr(d3rlpy.algos, f"{name}Config")(
        learning_rate=0.02,  # so that the network and its target soon prefer other actions
        optim_factory=d3rlpy.optimizers.AdamFactory(eps=0.01 / 32),
        target_update_interval=3,
        gamma=0.9,
        encoder_factory=ENCODER,
        **peers,
    )
    settings = {"critic_lr": 0.02, "adam_epsilon": 0.01 / 32, "target_every": 3} | own
    twin = Twin(agent, config, "discrete", [{}, {"discount": 0.9}], quantiles=quantiles, **settings)
    twin.tie(twin.agent.policy, twin.modules.q_funcs)
    with torch.no_grad():
        for weight in twin.agent.target_network.parameters():
            weight.mul_(-0.8)
    twin.tie(twin.agent.target_network, twin.modules.targ_q_funcs)
    for step in range(5):
        ours, theirs = twin.update(step, dict, monkeypatch)
        assert_relative(ours["td_loss"] + ours.get("penalty", 0), theirs["loss"])


@given(st.integers(1, 200), st.sampled_from([0, 0.01, 1, 30]), st.sampled_from([0, -5, 1e4]))
def test_the_quantile_loss_against_all_pairs(count, spread, centre):
    generator = torch.Generator().manual_seed(count)
    theta, y = centre + spread * torch.randn(2, 2, 3, count, generator=generator)
    y[:, 0] = theta[:, 0, :1] + 1  # as on a terminal, and on the edge of Huber's two parts
    theta.requires_grad_()
    u = y[..., None, :] - theta[..., :, None]
    tau = ((torch.arange(count) + 0.5) / count)[:, None]
    huber = torch.where(u.abs() < 1, u.square() / 2, u.abs() - 0.5)
    plain, ours = (
        ((tau - (u < 0).float()).abs() * huber).mean(3).sum(2).mean(1),
        quantile_loss(theta, y),
    )
    assert_relative(ours.detach(), plain.detach())
    assert_relative(*(torch.autograd.grad(loss.sum(), theta)[0] for loss in (ours, plain)))


def test_td3bc(monkeypatch):
    config = d3rlpy.algos.TD3PlusBCConfig(alpha=1.5, target_smoothing_sigma=0.4, **ENCODERS)
    twin = Twin("td3bc", config, each=[{}, {"alpha": 1.5, "target_noise": 0.4}])
    twin.tie_actor_critic()
    twin.tie(twin.agent.target_policy, twin.modules.targ_policy)
    for step in range(4):
        ours, theirs = twin.update(step, lambda: {"target": normal()}, monkeypatch)
        assert_relative(ours["td_loss"], theirs["critic_loss"])
        assert ("actor_loss" in ours) == ("actor_loss" in theirs) == (step % 2 == 0)
        if step % 2 == 0:
            assert_relative(ours["actor_loss"], theirs["actor_loss"])


def test_rebrac(monkeypatch):
    config = d3rlpy.algos.ReBRACConfig(
        actor_beta=0.3,
        critic_beta=0.4,
        actor_learning_rate=3e-4,
        critic_learning_rate=3e-4,
        actor_encoder_factory=ENCODER,
        critic_encoder_factory=d3rlpy.models.VectorEncoderFactory(HIDDEN, use_layer_norm=True),
    )
    twin = Twin("rebrac", config, each=[{}, {"actor_beta": 0.3, "critic_beta": 0.4}])
    twin.tie_actor_critic()
    twin.tie(twin.agent.target_policy, twin.modules.targ_policy)
    for step in range(4):
        ours, theirs = twin.update(step, lambda: {"target": normal()}, monkeypatch)
        assert_relative(ours["td_loss"], theirs["critic_loss"])
        if step % 2 == 0:
            assert_relative(ours["actor_loss"], theirs["actor_loss"])


def test_iql(monkeypatch):
    config = d3rlpy.algos.IQLConfig(
        expectile=0.8, weight_temp=9, max_weight=2, value_encoder_factory=ENCODER, **ENCODERS
    )
    own = {"expectile": 0.8, "beta": 9.0, "max_weight": 2.0}
    twin = Twin("iql", config, each=[{}, own], cosine_decay=False)
    twin.tie_actor_critic()
    twin.tie(twin.agent.value, twin.modules.value_func)
    twin.pairs.append((twin.agent.spread, MEMBER, [twin.modules.policy._logstd]))
    for step in range(3):
        ours, theirs = twin.update(step, dict, monkeypatch)
        assert_relative(ours["td_loss"], theirs["q_loss"])
        assert_relative(ours["value_loss"], theirs["v_loss"])
        assert_relative(ours["actor_loss"], theirs["actor_loss"])
