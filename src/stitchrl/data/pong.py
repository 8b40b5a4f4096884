"""A scripted, noisy Pong player that sees only the frames, so that a network can learn its play."""

from collections.abc import Sequence

import numpy as np

from stitchrl.spaces import ActionSpace, ObservationSpace

STAY, UP, DOWN = 0, 2, 3
NOISE = 0.1  # the chance of a random action
# In an 84×84 frame:
FIELD = slice(14, 77)  # the rows between the walls
OPEN_COLUMNS = slice(11, 73)  # between the paddles
PADDLE_COLUMN = 74
BACKGROUND = 87
SLACK = 2.5  # pixels; the paddle rests when it is this near


def _height(brightness: np.ndarray) -> float | None:
    """The centre of whatever is brighter than the background."""
    weights = np.clip(brightness.astype(float) - BACKGROUND, 0, None).reshape(len(brightness), -1)
    rows = weights.sum(1)
    return float(rows @ np.arange(len(rows)) / rows.sum()) if rows.sum() > 20 else None


def _choose(frames: np.ndarray) -> int:
    """Bring the paddle to where the ball will be, allowing for the speed of both."""
    before, ball = (_height(frame[FIELD, OPEN_COLUMNS]) for frame in frames[-2:])
    was, paddle = (_height(frame[FIELD, PADDLE_COLUMN]) for frame in frames[-2:])
    if ball is None or paddle is None:
        return STAY
    gap = ball + (ball - (before or ball)) - paddle - (paddle - (was or paddle)) / 2
    return STAY if abs(gap) < SLACK else DOWN if gap > 0 else UP


class PongPlayer:
    members = 1
    observation_space = ObservationSpace((1, 84, 84), pixels=True, stack=4)
    action_space = ActionSpace("discrete", 6)

    def act(
        self, observations: np.ndarray, random: Sequence[np.random.Generator], sample: bool = False
    ) -> np.ndarray:
        actions = [
            own.integers(6) if sample and own.random() < NOISE else _choose(frames)
            for frames, own in zip(observations[0], random, strict=True)
        ]
        return np.array([actions])
