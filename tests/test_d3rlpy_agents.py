"""`agent: d3rlpy.<Name>`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from packs import advance, interrupted_at, make_learner, random_dataset, state_of

import stitchrl
from stitchrl.agents.settings.d3rlpy import ALGORITHMS
from stitchrl.files import snapshot_path
from stitchrl.training.loop import Loop
from studies import run

d3rlpy = pytest.importorskip("d3rlpy")

SMALL = {"hidden": (8,), "batch_size": 4, "steps": 4, "snapshot_every": 2}
COSINE = {"type": "cosine_annealing", "params": {"T_max": 4}}
CONFIGS = {
    "d3rlpy.BEAR": {"warmup_steps": 1},
    "d3rlpy.PLAS": {"warmup_steps": 1},
    "d3rlpy.IQL": {
        "actor_optim_factory": {"type": "adam", "params": {"lr_scheduler_factory": COSINE}}
    },
}


@pytest.mark.parametrize("name", ALGORITHMS)
def test_each_resumes_exactly_ignores_its_pack_and_saves_its_policy(name):
    dataset = random_dataset(ALGORITHMS[name].action_kinds[0])

    def loop(folder, seeds):
        learner = make_learner(name, dataset, seeds, config=CONFIGS.get(name), **SMALL)
        return Loop(learner, Path(folder, "checkpoint"), [Path(folder, str(s)) for s in seeds])

    packed, resumed = loop("packed", [1, 2]), loop("cut", [2])
    untrained = state_of(packed.learner, 1)
    packed.run()
    with interrupted_at(2):
        loop("cut", [2]).run()
    assert resumed.resume()
    resumed.run()
    trained = state_of(packed.learner, 1)
    torch.testing.assert_close(state_of(resumed.learner, 0), trained, rtol=0, atol=0)
    assert resumed.logs[0] == packed.logs[1]
    assert resumed.logs[0].failure is None
    assert any(
        not trained[key].equal(untrained[key]) for key in trained if key.startswith("policy")
    )

    raw, network = torch.tensor(dataset.observations[:7]), resumed.learner.agent.policy
    policy = stitchrl.load_policy(snapshot_path(Path("packed/2"), 4))
    np.testing.assert_allclose(
        policy(raw.numpy()), network.best(network.scale(raw))[0].detach(), atol=1e-6
    )
    np.testing.assert_allclose(policy(raw[3].numpy()), policy(raw.numpy())[3], atol=1e-6)


def test_it_trains_as_d3rlpy_would_on_the_same_batches():
    own = {"discount": 0.5, "reward_scale": 3.0, "observation_scaling": "none"}
    learner = make_learner("d3rlpy.DQN", random_dataset("discrete"), [1], **SMALL, **own)
    peer = d3rlpy.algos.DQNConfig(
        gamma=0.5,
        encoder_factory=d3rlpy.models.VectorEncoderFactory([8]),
        reward_scaler=d3rlpy.preprocessing.MultiplyRewardScaler(3.0),
    ).create()
    peer.create_impl((5,), 4)
    ours = learner.agent.policy.impls[0].modules
    for name, module in peer.impl.modules.get_torch_modules().items():
        module.load_state_dict(getattr(ours, name).state_dict())
    for _ in range(3):
        advance(learner, 1)
        batch = learner.replay.sample(learner.noise.integers("batch", 4))
        rows = zip(*(column[0].numpy() for column in list(vars(batch).values())[:5]), strict=True)
        transitions = [
            d3rlpy.dataset.Transition(
                s, a[None], r[None], later, a[None], 1 - goes_on, 1, r[None, None]
            )
            for s, a, r, later, goes_on in ((map(np.array, row)) for row in rows)
        ]
        loss = peer.update(d3rlpy.dataset.TransitionMiniBatch.from_transitions(transitions))["loss"]
        assert learner.read_metrics()["loss"][1].item() == pytest.approx(loss)
    torch.testing.assert_close(ours.q_funcs.state_dict(), peer.impl.modules.q_funcs.state_dict())


@pytest.mark.parametrize(("name", "kind"), [("CRR", "continuous"), ("DiscreteSAC", "discrete")])
def test_a_member_that_diverges_fails_alone(name, kind):
    learner = make_learner(f"d3rlpy.{name}", random_dataset(kind), [1, 2], **SMALL)
    next(learner.agent.policy.impls[0].modules.policy.parameters()).data.fill_(torch.nan)
    loop = Loop(learner, Path("checkpoint"), [Path("a"), Path("b")])
    loop.run()
    assert [log.failed_at for log in loop.logs] == [1, None]


def test_in_a_study_beside_our_agents_with_actions_in_the_tasks_units():
    methods = {
        "BC": {"agent": "bc"},
        "Theirs": {"agent": "d3rlpy.BC", "config": {"learning_rate": [1e-9, 0.01]}},
    }
    train = {"steps": 150, "snapshot_every": 150, "hidden": [16], "batch_size": 16}
    rows = np.random.default_rng(0).random((300, 5), np.float32)
    log = {"observations": rows, "actions": 100 * rows[:, :2], "rewards": rows[:, 0]}
    np.savez("log.npz", **log, terminals=np.arange(300) % 10 == 9)
    task = {"data": "log.npz", "env": "toy_envs:Reach-v0"}
    run(methods=methods, seeds=[1], train=train, tasks={"t": task})
    _, untrained, trained = pd.read_csv("results/s/scores.csv")["return"]
    assert trained > -1.5 > -3 > untrained


def test_on_images():
    learner = make_learner(
        "d3rlpy.DiscreteBCQ", random_dataset("pixels"), [1], augment={"kind": "shift"}, **SMALL
    )
    assert np.isfinite(advance(learner, 1).read_metrics()["loss"][1]).all()
    assert np.isfinite(learner.predicted_values()).all()


@pytest.mark.parametrize(
    ("agent", "setting", "message"),
    [
        ("d3rlpy.bear", "steps=1", "Did you mean 'd3rlpy.BEAR'?"),
        ("d3rlpy.DQN", "steps=1", "which the agent 'd3rlpy.DQN' does not take"),
        ("d3rlpy.BEAR", "config.mmd_sigam=1", "Did you mean 'mmd_sigma'?"),
        ("d3rlpy.BEAR", "config.mmd_sigma=big", "'config.mmd_sigma' should be like 20.0"),
        ("d3rlpy.BEAR", "config.mmd_kernel=square", "Invalid kernel"),
        ("d3rlpy.BEAR", "config.gamma=0.9", "Use 'discount'"),
        ("d3rlpy.BC", "config.optim_factory={type: adam, params: {epz: 1}}", "Did you mean 'eps'?"),
        ("d3rlpy.PLAS", "config.warmup_steps=500000", "must be less than 'steps'"),
        ("d3rlpy.BEAR", "ssl=curl", "do not apply"),
        ("d3rlpy.BEAR", "online=true", "has no setting 'online'"),
    ],
)
def test_faults(cli, agent, setting, message):
    cli("collect", "--policy", "random", "--env", "Pendulum-v1", "--steps", 9, "--out", "log.h5")
    words = "--data", "log.h5", "--agent", agent, "--set", setting, "--out", "out"
    assert message in cli.refuses("train", *words)
