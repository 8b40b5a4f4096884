"""Atari games with Dopamine's preprocessing, which made the DQN Replay data."""

from typing import Any

import ale_py
import cv2  # noqa: F401  (the preprocessing needs it, and would say so less clearly)
import gymnasium

ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def make(
    game: str, sticky_actions: bool, max_episode_steps: int, **preprocessing: Any
) -> gymnasium.Env:
    """Single grey 84×84 frames and unclipped rewards."""
    env = gymnasium.make(
        game,
        frameskip=1,
        repeat_action_probability=0.25 if sticky_actions else 0.0,
        full_action_space=False,
        max_num_frames_per_episode=108_000,
        disable_env_checker=True,
    )
    env = gymnasium.wrappers.AtariPreprocessing(env, **preprocessing)
    return gymnasium.wrappers.TimeLimit(env, max_episode_steps)
