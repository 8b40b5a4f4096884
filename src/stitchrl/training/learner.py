"""A pack's one update: sampling, losses and optimiser steps, with no trip to the host."""

import pkgutil
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from stitchrl.agents.base import Agent
from stitchrl.agents.members import Members
from stitchrl.agents.settings import Settings
from stitchrl.data.dataset import Dataset
from stitchrl.training.noise import Noise
from stitchrl.training.replay import Replay

HISTORY = 100  # updates whose metrics the device keeps; the host reads them at least this often


class Learner:
    def __init__(self, members: Members, replay: Replay) -> None:
        self.members = members
        self.settings: Settings = members.settings[0]
        self.replay = replay
        self.noise = Noise(members.seeds, members.device)
        self.agent: Agent = pkgutil.resolve_name(self.settings.implementation)(members, self.noise)
        self.step = 0
        online = getattr(self.settings, "online", None)
        self.stride = (online and online.update_every) or 1  # steps for each update
        self.horizon = self.settings.ssl.horizon if self.settings.ssl else None
        # One callable for each of the agent's ticks. `capture` swaps them for graphs.
        self.updates: list[Callable[[], object]] = [
            partial(self.update, tick) for tick in range(self.agent.ticks)
        ]
        self._slot = torch.zeros(1, dtype=torch.int64, device=members.device)
        self._history: dict[int, tuple[list[str], Tensor]] = {}
        self._unread: list[tuple[int, int]] = []  # steps and their ticks

    def fit_scaling(self, dataset: Dataset) -> None:
        scaling, pixels = self.settings.observation_scaling, dataset.observation_space.pixels
        if scaling == "none" or (pixels and scaling == "standard"):
            return
        mean, std = dataset.image_moments() if pixels else dataset.observation_moments()
        self.agent.policy.mean.copy_(torch.from_numpy(mean))
        self.agent.policy.std.copy_(torch.from_numpy(std + self.settings.observation_epsilon))

    def update(self, tick: int) -> None:
        draws = self.noise.integers("batch", self.settings.batch_size)
        metrics = self.agent.update(self.agent.view(self.replay.sample(draws, self.horizon)), tick)
        with torch.no_grad():
            values = torch.stack(list(metrics.values()))
            if tick not in self._history:
                self._history[tick] = list(metrics), values.new_zeros(HISTORY, *values.shape)
            self._history[tick][1].index_copy_(0, self._slot, values.unsqueeze(0))

    def advance(self) -> None:
        """Make the next update."""
        self.noise.seek(self.step)
        self._slot.fill_(self.step % HISTORY)
        tick = self.agent.begin(self.step, self.step // self.stride)
        self.updates[tick]()
        self._unread.append((self.step, tick))
        self.step += 1

    def read_metrics(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each metric, the steps since the last read and its (steps, members) values."""
        unread, ticks = np.array(self._unread[-HISTORY:], dtype=np.int64).reshape(-1, 2).T
        self._unread = []
        parts: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
        for tick, (names, history) in sorted(self._history.items()):
            steps = unread[ticks == tick]
            values = history.cpu().numpy()[steps % HISTORY]
            for index, name in enumerate(names):
                parts.setdefault(name, []).append((steps + 1, values[:, index]))
        return {
            name: (np.concatenate([s for s, _ in pairs]), np.concatenate([v for _, v in pairs]))
            for name, pairs in parts.items()
        }
