"""Small datasets and packs for tests of the engine. They need only torch and NumPy."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch

from stitchrl.agents import AGENTS, PREPARATIONS
from stitchrl.agents.members import Members
from stitchrl.agents.settings.online import ConservativeOnline, Exploration
from stitchrl.augment.settings import Augment
from stitchrl.data.episodes import build_dataset
from stitchrl.data.log import Log
from stitchrl.data.options import Actions, DataOptions
from stitchrl.ssl.settings import SelfSupervision
from stitchrl.training import tensors
from stitchrl.training.learner import Learner
from stitchrl.training.loop import Loop
from stitchrl.training.replay import OfflineReplay


def random_dataset(kind="continuous", rows=300):
    random = np.random.default_rng(0)
    observations = random.normal(1, 2, (rows, 5))
    if kind == "pixels":
        observations = random.integers(256, size=(rows, 44, 44), dtype=np.uint8)
    continuous = kind == "continuous"
    log = Log(
        observations,
        random.uniform(-1, 1, (rows, 3)) if continuous else random.integers(4, size=rows),
        random.normal(size=rows),
        terminals=random.random(rows) < 0.1,
        timeouts=np.arange(rows) % 50 == 49,
        frame_stack=2 if kind == "pixels" else 1,
    )
    actions = Actions(low=-1, high=1) if continuous else Actions(choices=4)
    return build_dataset(log, DataOptions(actions=actions))


BLOCKS = {
    "augment": Augment,
    "ssl": SelfSupervision,
    "online": ConservativeOnline,
    "epsilon": Exploration,
}


def built(kind, values, changes):
    def value(key):
        if key in BLOCKS:
            return built(BLOCKS[key], values[key], changes.get(key, {}))
        return (values | changes)[key]

    return kind(**{key: value(key) for key in values | changes})


def make_learner(agent, dataset, seeds, each=None, device="cpu", **settings):
    """`each` gives every member's own numeric settings."""
    settings = {"hidden": (40, 24), "batch_size": 48} | settings
    own = [
        built((AGENTS | PREPARATIONS)[agent], settings, numbers)
        for numbers in each or [{}] * len(seeds)
    ]
    device = torch.device(device)
    members = Members(own, seeds, dataset.observation_space, dataset.action_space, device)
    return Learner(members, OfflineReplay(dataset, device), dataset)


def advance(learner, updates):
    for _ in range(updates):
        learner.advance()
    return learner


@contextmanager
def interrupted_at(step):
    """Training that starts inside is cut off at this step."""
    run = Loop.run

    def stop(reached):
        if reached == step:
            raise InterruptedError

    with pytest.MonkeyPatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(Loop, "run", lambda loop, _=None: run(loop, stop))
        yield


def state_of(learner, member):
    return tensors.member_state(learner.agent.state_dict(), member, len(learner.members))
