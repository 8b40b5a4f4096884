"""Uniformly random play: the floor of every table. It has nothing to train."""

from stitchrl.agents.base import Agent
from stitchrl.agents.members import Members
from stitchrl.agents.settings.baselines import RandomSettings
from stitchrl.training.noise import Noise


class Random(Agent[RandomSettings]):
    def __init__(self, members: Members[RandomSettings], noise: Noise) -> None:
        super().__init__(members, noise, "uniform")
