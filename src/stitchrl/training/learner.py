"""A pack's one update: sampling, losses and optimiser steps, with no trip to the host."""

import pkgutil
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from stitchrl.agents.base import Agent
from stitchrl.agents.members import Members
from stitchrl.agents.settings.base import Settings
from stitchrl.agents.value import ValueAgent
from stitchrl.data.dataset import Dataset
from stitchrl.training.mixture import Mixture
from stitchrl.training.noise import Noise
from stitchrl.training.replay import Replay

HISTORY = 100  # updates whose metrics the device keeps; the host reads them at least this often
STARTS = 128  # first observations, at which an agent's prediction of its return is logged


class Learner:
    def __init__(self, members: Members, replay: Replay | Mixture, dataset: Dataset | None) -> None:
        self.members = members
        self.settings: Settings = members.settings[0]
        self.replay = replay
        self.noise = Noise(members.seeds, members.device)
        self.agent: Agent = pkgutil.resolve_name(self.settings.implementation)(members, self.noise)
        self.step = 0
        online = getattr(self.settings, "online", None)
        self.stride = (online and online.update_every) or 1  # steps for each update
        self.repeats = (online and online.updates_per_step) or 1
        self.horizon = self.settings.ssl.horizon if self.settings.ssl else None
        # One callable for each of the agent's ticks. `capture` swaps them for graphs.
        self.updates: list[Callable[[], object]] = [
            partial(self.update, tick) for tick in range(self.agent.ticks)
        ]
        self.captured: list[Callable[[], object]] = []
        self._slot = torch.zeros(1, dtype=torch.int64, device=members.device)
        self._names: dict[int, tuple[str, ...]] = {}  # of each tick's metrics
        self._history: dict[tuple[str, ...], Tensor] = {}
        self._unread: dict[tuple[str, ...], list[int]] = {}  # steps
        self.starts: np.ndarray | None = None
        if dataset:
            self._fit_scaling(dataset)
            self.agent.read(dataset)
            self.starts = dataset.first_observations(STARTS)
        if self.agent.needs_returns:
            assert isinstance(self.agent, ValueAgent)
            replay.keep_returns(self.agent.returns_to_go)

    def _fit_scaling(self, dataset: Dataset) -> None:
        scaling, pixels = self.settings.observation_scaling, dataset.observation_space.pixels
        if scaling == "none" or (pixels and scaling == "standard"):
            return
        mean, std = dataset.image_moments() if pixels else dataset.observation_moments()
        self.agent.policy.mean.copy_(torch.from_numpy(mean))
        self.agent.policy.std.copy_(torch.from_numpy(std + self.settings.observation_epsilon))

    def update(self, tick: int) -> None:
        draws = self.noise.integers("batch", self.agent.rows)
        raw = self.replay.sample(draws, self.horizon, self.agent.needs_next_actions)
        metrics = self.agent.update(self.agent.view(raw), tick)
        with torch.no_grad():
            values = torch.stack(list(metrics.values()))
            names = self._names[tick] = tuple(metrics)
            if names not in self._history:
                self._history[names] = values.new_zeros(HISTORY, *values.shape)
            self._history[names].index_copy_(0, self._slot, values.unsqueeze(0))

    def advance(self) -> None:
        """Make the next step's update, or its updates."""
        self._slot.fill_(self.step % HISTORY)
        for repeat in range(self.repeats):
            count = self.step * self.repeats + repeat
            self.noise.seek(count)
            tick = self.agent.begin(self.step, count // self.stride)
            self.updates[tick]()
            self._unread.setdefault(self._names[tick], []).append(self.step)
        self.step += 1

    def read_metrics(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each metric, the steps since the last read and its (steps, members) values."""
        parts: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
        for names, unread in sorted(self._unread.items(), key=lambda item: -len(item[0])):
            steps = np.unique([step for step in unread if step >= self.step - HISTORY]).astype(int)
            values = self._history[names].cpu().numpy()[steps % HISTORY]
            for index, name in enumerate(names):
                parts.setdefault(name, []).append((steps + 1, values[:, index]))
        self._unread = {}
        return {
            name: (np.concatenate([s for s, _ in pairs]), np.concatenate([v for _, v in pairs]))
            for name, pairs in parts.items()
        }

    @torch.no_grad()
    def predicted_values(self) -> np.ndarray | None:
        """The discounted return that each member expects from the start of an episode."""
        if self.starts is None or not isinstance(self.agent, ValueAgent):
            return None
        raw = torch.from_numpy(self.starts).to(self.members.device)
        values = self.agent.predicted_values(self.agent.policy.scale(raw.unsqueeze(0)))
        return None if values is None else values.mean(1).cpu().numpy() / self.agent.unit
