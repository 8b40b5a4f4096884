"""Small environments of the kinds that users bring, as `toy_envs:Name-v0`."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Reach(gymnasium.Env):
    """Dict observations, listed out of alphabetical order. The best action is 100 × the goal."""

    def __init__(self, poison_at=None, seeded=True):
        fields = [("pos", spaces.Box(0, 1, (3,))), ("goal", spaces.Box(0, 1, (2,)))]
        self.observation_space = spaces.Dict(fields)
        self.action_space = spaces.Box(0, 100, (2,))
        self.poison_at, self.seeded, self.steps = poison_at, seeded, 0

    def _observe(self):
        random = self.np_random if self.seeded else np.random.default_rng()
        self.goal = random.random(2, np.float32)
        return {"pos": random.random(3, np.float32), "goal": self.goal}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        self.steps += 1
        reward = np.nan if self.steps == self.poison_at else -np.abs(action / 100 - self.goal).sum()
        return self._observe(), reward, False, False, {}


class Lights(gymnasium.Env):
    """Channel-last frames with one half lit. The right action names the half."""

    observation_space = spaces.Box(0, 255, (36, 36, 3), np.uint8)
    action_space = spaces.Discrete(2)

    def _observe(self):
        self.side = int(self.np_random.integers(2))
        frame = np.zeros((36, 36, 3), np.uint8)
        frame[:, 18 * self.side : 18 * self.side + 18, 1] = 255
        return frame

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        reward = float(action == self.side)
        return self._observe(), reward, False, False, {}


gymnasium.register("Reach-v0", Reach, max_episode_steps=10)
gymnasium.register("Lights-v0", Lights, max_episode_steps=10)
