"""d3rlpy's own algorithms, fed from our sampler. The members of a pack take turns."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from stitchrl.agents.base import Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings.d3rlpy import WARM_UPS, D3rlpySettings
from stitchrl.agents.value import ValueAgent
from stitchrl.errors import suggest
from stitchrl.files import derive_seed
from stitchrl.nets.d3rlpy import (
    Wrapped,
    config_class,
    d3rlpy,
    hold_stacked,
    seeded,
    unless_diverged,
)
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise


def full_config(settings: D3rlpySettings, pixels: bool) -> dict[str, Any]:
    """As d3rlpy writes a config in JSON."""
    encoder: dict[str, Any] = {"type": "vector", "params": {"hidden_units": list(settings.hidden)}}
    if pixels:
        encoder = {"type": "pixel", "params": {"feature_size": settings.hidden[-1]}}
    usual = config_class(settings.algorithm)().serialize_to_dict()
    encoders = {name: encoder for name in usual if name.endswith("encoder_factory")}
    if "warmup_steps" in usual:  # PLAS's would outlast most runs
        usual["warmup_steps"] = min(usual["warmup_steps"], settings.steps // 2)
    ours = {"gamma": settings.discount, "batch_size": settings.batch_size}
    return usual | encoders | (settings.config or {}) | ours


def _faults(given: Any, usual: Any, place: str) -> Iterator[str]:
    """d3rlpy drops a key that it does not know, and checks no type."""
    if isinstance(given, Mapping) and isinstance(usual, Mapping):
        for key, value in given.items():
            if key not in usual:
                yield f"'{place}' has no key '{key}'. {suggest(key, usual).rstrip('.')}"
            else:
                yield from _faults(value, usual[key], f"{place}.{key}")
    elif isinstance(usual, int | float) and not isinstance(given, int | float):
        yield f"'{place}' should be like {usual!r}, but is {given!r:.80}"


def _try_an_update(algorithm: Any, shape: tuple[int, ...]) -> None:
    algorithm.create_impl(shape, 1)
    seen, zeros = torch.zeros(2, *shape), torch.zeros(2, 1)
    columns = seen, zeros, zeros, seen, zeros, zeros, zeros, zeros + 1
    algorithm.impl.update(d3rlpy.torch_utility.TorchMiniBatch(*columns, "cpu:0"), 0)


def config_fault(settings: D3rlpySettings, pixels: bool) -> str | None:
    kind, given = config_class(settings.algorithm), full_config(settings, pixels)
    plain = {key: value for key, value in given.items() if not isinstance(value, Mapping)}
    for fault in _faults(plain, kind().serialize_to_dict(), "config"):
        return fault
    for key in WARM_UPS:
        if given.get(key, 0) >= settings.steps:
            return f"'config.{key}' must be less than 'steps', or the actor never learns"
    try:
        config = kind.deserialize_from_dict(given)
        with seeded(0, torch.device("cpu")):
            _try_an_update(config.create(), (1, 84, 84) if pixels else (1,))
    except Exception as error:  # d3rlpy has no error class of its own
        return f"d3rlpy does not take its 'config' ({type(error).__name__}: {error})"
    return next(_faults(given, config.serialize_to_dict(), "config"), None)


class D3rlpy(ValueAgent[D3rlpySettings]):
    policy: Wrapped
    scheduled: Tensor  # the steps that each schedule has made
    capturable = False

    def __init__(self, members: Members[D3rlpySettings], noise: Noise) -> None:
        settings = members.settings[0]
        config = full_config(settings, members.observations.pixels)
        details = {"algorithm": settings.algorithm, "config": config}
        super().__init__(members, noise, "d3rlpy", details=details)
        self.needs_next_actions = settings.algorithm == "ReBRAC"
        self.needs_returns = settings.algorithm == "CalQL"
        self.optimisers = [
            [own for own in vars(impl.modules).values() if hasattr(own, "optim")]
            for impl in self.policy.impls
        ]
        start = {name: tensor.clone() for name, tensor in self.policy.state_dict().items()}
        hold_stacked(self, [_fresh_state(own) for own in self.optimisers])
        self.policy.load_state_dict(start)
        self.schedules = [
            each._lr_scheduler for own in self.optimisers for each in own if each._lr_scheduler
        ]
        self.register_buffer("scheduled", torch.zeros(len(self.schedules), dtype=torch.int64))

    def begin(self, step: int, count: int) -> int:
        self.step = step
        for schedule, made in zip(self.schedules, self.scheduled.tolist(), strict=True):
            for _ in range(made - schedule.last_epoch):  # after a resume
                schedule.step()
        return 0

    def update(self, batch: Batch, tick: int) -> Metrics:
        rewards = self.training_rewards(batch.rewards).unsqueeze(2)
        actions = batch.actions.view(*batch.rewards.shape, -1).float()
        columns = {
            "observations": batch.observations,
            "actions": actions,
            "rewards": rewards,
            "next_observations": batch.next_observations,
            # At a time limit no next action was logged, and the last one is the nearest guess.
            "next_actions": actions
            if batch.next_actions is None
            else batch.next_actions.where(~batch.next_actions.isnan(), actions),
            "returns_to_go": rewards if batch.returns is None else batch.returns.unsqueeze(2),
            "terminals": 1 - batch.continues.unsqueeze(2),
            "intervals": torch.ones_like(rewards),
        }
        losses = []
        for member, impl in enumerate(self.policy.impls):
            own = {name: column[member] for name, column in columns.items()}
            with seeded(derive_seed(self.members.seeds[member], self.step), rewards.device):
                minibatch = d3rlpy.torch_utility.TorchMiniBatch(**own, device=impl.device)
                losses.append(unless_diverged(impl.update, minibatch, self.step, otherwise={}))
        self.scheduled.copy_(torch.tensor([each.last_epoch for each in self.schedules]))
        names = max(losses, key=len) or ["loss"]
        return {
            name: rewards.new_tensor([own.get(name, torch.nan) for own in losses]) for name in names
        }

    def predicted_values(self, observations: Tensor) -> Tensor | None:
        if self.settings.algorithm in ("BC", "DiscreteBC"):
            return None
        each = zip(self.policy.impls, observations, self.policy.best(observations), strict=True)
        return torch.stack([impl.predict_value(*pair).flatten() for impl, *pair in each])


def _fresh_state(optimisers: list[Any]) -> dict[str, Tensor]:
    """An optimiser makes its state at its first step. Make it now, so that it can be restored."""
    state = {}
    for number, wrapper in enumerate(optimisers):
        weights = [weight for group in wrapper.optim.param_groups for weight in group["params"]]
        for weight in weights:
            weight.grad = torch.zeros_like(weight)
        wrapper.optim.step()
        wrapper.optim.zero_grad()
        for index, weight in enumerate(weights):
            for name, tensor in wrapper.optim.state[weight].items():
                state[f"optimiser.{number}.{index}.{name}"] = tensor.zero_()
    return state
