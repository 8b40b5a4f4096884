"""`stitchrl export`, run by onnxruntime."""

import json
from pathlib import Path

import numpy as np
import pytest
from logs import rows, save
from packs import random_dataset
from project import ROOT

import stitchrl

onnxruntime = pytest.importorskip("onnxruntime")
SMALL = {"steps": 30, "hidden": [40, 8], "batch_size": 8}


def exported(cli, policy):
    cli("export", policy, "--out", "policy.onnx")
    return onnxruntime.InferenceSession("policy.onnx"), stitchrl.load_policy(policy)


@pytest.mark.parametrize(
    ("agent", "kind", "settings"),
    [
        ("sac", "continuous", {}),
        ("awac", "continuous", {"precision": "bf16"}),
        ("bcq", "continuous", {"candidates": 5, "critic_norm": "before_relu"}),
        ("bcq", "discrete", {"quantiles": 3}),
        ("dqn", "pixels", {"observation_scaling": "mean_image"}),
        ("d3rlpy.TD3PlusBC", "continuous", {}),
    ],
)
def test_every_kind_of_policy_acts_the_same(cli, agent, kind, settings):
    if agent.startswith("d3rlpy"):
        pytest.importorskip("d3rlpy")
    dataset = random_dataset(kind)
    session, policy = exported(cli, stitchrl.train(dataset, agent, **SMALL | settings).policies[0])
    seen = dataset.first_observations().astype(np.float32)
    for batch in (seen[:1], seen[:7], seen):
        [actions] = session.run(["action"], {"observation": batch})
        assert actions.dtype == policy(batch).dtype
        np.testing.assert_allclose(actions, policy(batch), rtol=0, atol=1e-5)


def test_the_scaling_and_the_column_names_are_inside(cli):
    levels = np.random.default_rng(0).normal(1000, 5, (500, 3)).astype(np.float32)
    log = save(rows(500, observations=levels, actions=levels[:, :1] - 950, timeouts=[499]), "csv")
    trained = stitchrl.train(log, "bc", steps=500, hidden=[64], actions={"low": 0, "high": 100})
    log.unlink()
    session, policy = exported(cli, trained.policies[0])
    [actions] = session.run(None, {"observation": levels})
    np.testing.assert_allclose(actions, policy(levels), rtol=0, atol=1e-5)
    assert np.abs(actions - (levels[:, :1] - 950)).mean() < 1
    fields = session.get_modelmeta().custom_metadata_map["observation_fields"]
    assert json.loads(fields) == ["obs_0", "obs_1", "obs_2"]
    assert str(ROOT).encode() not in Path("policy.onnx").read_bytes()


def test_what_cannot_be_exported_is_refused(cli):
    policy = stitchrl.train(random_dataset(), "random").policies[0]
    assert "acts at random" in cli.refuses("export", policy, "--out", "policy.onnx")
    assert "ends in .onnx" in cli.refuses("export", policy, "--out", policy)
    assert not Path("policy.onnx").exists()
