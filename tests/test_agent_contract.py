"""What every agent must do. A new agent gets all of it from a line in CASES."""

import subprocess
import sys
from dataclasses import fields, is_dataclass

import numpy as np
import pytest
import torch
from packs import advance, interrupted_at, make_learner, random_dataset, state_of

from stitchrl import load_policy
from stitchrl.agents import OWN_AGENTS, PREPARATIONS
from stitchrl.augment.settings import OWN_SETTINGS
from stitchrl.files import snapshot_path
from stitchrl.training.capture import capture, trace
from stitchrl.training.loop import Loop

NOISE = {"kind": "gaussian", "sigma": 0.1, "k_aug": 2, "no_c_aug": True, "critic_only": True}
SHIFT = {"kind": "shift", "p_aug": 0.5}
CURL = {"kind": "curl", "normalise": "batch"}
SPR = {"kind": "spr", "normalise": "layer", "horizon": 2}
SGI = {"kind": "sgi", "normalise": "min_max", "horizon": 2}
FEW = {"observation_scaling": "mean_image", "batch_size": 4, "critic_lr": 1e-5}
ROLLOUTS = {"rollout_starts": 20, "rollout_length": 2, "rollout_every": 8, "rollout_rounds": 3}
MODEL = {"model_hidden": (16,), "model_kept": 2, "action_samples": 2} | ROLLOUTS
ENSEMBLE = {"critics": 3, "target_subset": 2, "critic_norm": "before_relu"}
CASES = {
    "bc": ("bc", "continuous", {}),
    "bc, discrete": ("bc", "discrete", {}),
    "bc, pixels": ("bc", "pixels", {"batch_size": 4, "lr": 1e-5}),
    "sac": ("sac", "continuous", ENSEMBLE),
    "cql": ("cql", "continuous", {"action_samples": 2}),
    "cql, tuned": ("cql", "continuous", {"action_samples": 2, "target_gap": 2.0}),
    "cql, resampled": ("calql", "continuous", {"action_samples": 2, "gradient_samples": 2}),
    "td3bc": ("td3bc", "continuous", {}),
    "dqn": ("dqn", "discrete", {"target_every": 30}),
    "cql, discrete": ("cql", "discrete", {"quantiles": 5, "target_gap": 1.0}),
    "cql, noise, CURL": ("cql", "continuous", {"action_samples": 2, "augment": NOISE, "ssl": CURL}),
    "td3bc, SPR": ("td3bc", "continuous", {"ssl": {"kind": "spr", "normalise": "batch"}}),
    "dqn, amplitude, SGI": ("dqn", "discrete", {"augment": {"kind": "amplitude"}, "ssl": SGI}),
    "cql, pixels, shift, SPR": (
        "cql",
        "pixels",
        {"quantiles": 3, "augment": SHIFT, "ssl": SPR} | FEW,
    ),
    "pre-training": ("sgi", "continuous", {"critics": 2, "ssl": SPR}),
    "rebrac": ("rebrac", "continuous", {}),
    "iql": ("iql", "continuous", {"return_range": 10}),
    "awac": ("awac", "continuous", {}),
    "brac": ("brac", "continuous", {"warmup": 5}),
    "bcq": ("bcq", "continuous", {"target_candidates": 2, "critic_lr": 1e-4, "actor_lr": 1e-4}),
    "bcq, discrete": ("bcq", "discrete", {"quantiles": 3, "threshold": 0.9}),
    "fisher_brc": ("fisher_brc", "continuous", {"behaviour_components": 2}),
    "calql": ("calql", "continuous", {"action_samples": 2}),
    "combo": ("combo", "continuous", MODEL),
    "atac": ("atac", "continuous", {"warmup": 5, "pessimism": "absolute"}),
    "behaviour model": ("behaviour", "continuous", {"components": 2, "entropy_bonus": True}),
    "dynamics model": ("dynamics", "continuous", {"networks": 2}),
}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class Case:
    def __init__(self, agent, kind, settings):
        self.agent, self.settings, self.dataset = agent, settings, random_dataset(kind)
        # With add-ons on a batch of four images, rounding soon flips a ReLU or an argmax.
        self.updates = 10 if kind == "pixels" and "ssl" in settings else 100

    def __call__(self, seeds, **more):
        return make_learner(self.agent, self.dataset, seeds, **self.settings | more)

    def other_numbers(self):
        """Another value for every setting that may differ within a pack."""
        return moved(self([1]).settings)


def moved(section):
    changes = {}
    for field in fields(section):
        value = getattr(section, field.name)
        if is_dataclass(value):
            changes[field.name] = moved(value)
        elif "per_member" in field.metadata and isinstance(value, bool):
            changes[field.name] = not value
        elif (
            "per_member" in field.metadata
            and value is not None
            and field.name not in unused(section)
        ):
            changes[field.name] = 0.9 * value + 0.01
    return changes


def unused(section):
    kind = getattr(section, "kind", None)
    return [name for other, names in OWN_SETTINGS.items() if other != kind for name in names]


@pytest.fixture(params=CASES)
def case(request):
    return Case(*CASES[request.param])


def assert_same(left, right):
    torch.testing.assert_close(left, right, rtol=0, atol=0)


def test_every_agent_that_trains_has_a_case():
    assert {agent for agent, _, _ in CASES.values()} == {*OWN_AGENTS, *PREPARATIONS} - {"random"}


def test_a_run_does_not_depend_on_its_pack(case):
    numbers = case.other_numbers()
    alone = advance(case([7], each=[numbers]), case.updates)
    packed = advance(case([1, 7, 7], each=[{}, numbers, {}]), case.updates)
    torch.testing.assert_close(state_of(packed, 1), state_of(alone, 0), rtol=1e-3, atol=2e-5)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(state_of(packed, 0), state_of(alone, 0), rtol=1e-3, atol=2e-5)


def test_a_member_that_diverges_fails_alone(case, tmp_path):
    def run(folder, poisoned):
        learner = case([1, 2, 3], steps=20, snapshot_every=10)
        loop = Loop(learner, folder / "checkpoint", [folder / name for name in "abc"])

        def poison(step):
            if poisoned and step == 10:
                next(learner.agent.parameters()).data.chunk(3)[1].fill_(torch.nan)

        loop.run(poison)
        return loop

    healthy, hurt = run(tmp_path / "healthy", False), run(tmp_path / "hurt", True)
    for member in (0, 2):
        assert_same(state_of(hurt.learner, member), state_of(healthy.learner, member))
        assert hurt.logs[member] == healthy.logs[member]
    assert hurt.logs[1].failed_at == 11
    assert "is not finite" in hurt.logs[1].failure
    snapshots = [path.stem for path in tmp_path.glob("hurt/b/snapshots/*")]
    assert snapshots == ["10"] * hurt.learner.settings.has_policy


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_resume_is_exact(case, tmp_path, device):
    def loop(folder):
        learner = case([1, 2], steps=70, snapshot_every=35, device=device)
        return Loop(learner, folder / "checkpoint", [folder / "a", folder / "b"])

    whole, resumed = loop(tmp_path / "whole"), loop(tmp_path / "cut")
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        whole.run()
        with interrupted_at(35):
            loop(tmp_path / "cut").run()
        assert resumed.resume()
        assert resumed.learner.step == 35
        resumed.run()
    assert_same(resumed.learner.agent.state_dict(), whole.learner.agent.state_dict())
    assert resumed.logs == whole.logs
    assert [row["step"] for row in resumed.logs[0].rows] == [35, 70]


def test_snapshots_do_not_change_the_weights(case, tmp_path):
    learners = [case([1], steps=12, snapshot_every=every) for every in (5, 12)]
    for learner in learners:
        Loop(learner, tmp_path / "checkpoint", [tmp_path]).run()
    assert_same(*(learner.agent.state_dict() for learner in learners))


def test_the_update_never_reads_a_value_on_the_host(case):
    """A tensor on the meta device has no values, so any read would raise."""
    with torch.library._scoped_library("aten", "IMPL") as library:
        # torch lacks this one on the meta device. On CUDA it reads the rate on the device.
        library.impl("_fused_adam_.tensor_lr", lambda *tensors, **numbers: None, "Meta")
        learner = advance(case([1, 2], device="meta"), 2)
    assert all(tensor.is_meta for tensor in learner.agent.state_dict().values())


def test_a_traced_update_replays_like_the_eager_one(case):
    """As in a CUDA graph, whatever Python decided while tracing is frozen into the trace."""
    eager, traced = advance(case([1, 2]), case.updates), case([1, 2])
    start = {name: tensor.clone() for name, tensor in traced.agent.state_dict().items()}
    trace(traced)
    assert_same(traced.agent.state_dict(), start)
    traced.agent.update = None  # from here on, only the traces can train
    advance(traced, case.updates)
    assert_same(traced.agent.state_dict(), eager.agent.state_dict())
    np.testing.assert_equal(traced.read_metrics(), eager.read_metrics())


@needs_gpu
def test_a_cuda_graph_replays_like_the_eager_update(case):
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        eager, captured = (
            advance(case([1, 2], device="cuda"), case.updates),
            case([1, 2], device="cuda"),
        )
        capture(captured)
        advance(captured, case.updates)
    states = captured.agent.state_dict(), eager.agent.state_dict()
    torch.testing.assert_close(*states, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name][0] in OWN_AGENTS])
def test_a_saved_policy_acts_like_the_agent(name, tmp_path):
    case = Case(*CASES[name])
    learner = case([1, 2], steps=10)
    Loop(learner, tmp_path / "checkpoint", [tmp_path / "a", tmp_path / "b"]).run()
    raw = learner.replay.sample(torch.arange(14).view(2, 7)).observations
    expected = learner.agent.policy.best(learner.agent.policy.scale(raw)).detach()[1]
    policy = load_policy(snapshot_path(tmp_path / "b", 10))
    np.testing.assert_allclose(policy(raw[1].numpy()), expected, atol=1e-6)
    np.testing.assert_allclose(policy(raw[1, 0].numpy()), expected[0], atol=1e-6)


@pytest.mark.parametrize("name", [name for name in CASES if name != "dynamics model"])
def test_bf16_keeps_weights_in_float32_and_stays_close(name):
    case = Case(*CASES[name])
    exact, coarse = (advance(case([1], precision=each), 1) for each in ("fp32", "bf16"))
    assert {tensor.dtype for tensor in coarse.agent.state_dict().values()} == {torch.float32}
    losses = [next(iter(learner.read_metrics().values()))[1].item() for learner in (exact, coarse)]
    assert losses[1] != losses[0]
    assert losses[1] == pytest.approx(losses[0], rel=0.02)


def test_the_engine_imports_only_torch_numpy_and_safetensors():
    script = """
import pkgutil, sys, numpy, safetensors.torch, torch
before = {name.partition('.')[0] for name in sys.modules}
import stitchrl.training.loop, stitchrl.data.episodes
from stitchrl.agents import OWN_AGENTS, PREPARATIONS
for settings in (OWN_AGENTS | PREPARATIONS).values():
    pkgutil.resolve_name(settings.implementation)
print(*{name.partition('.')[0] for name in sys.modules} - before - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == [
        "stitchrl"
    ]
