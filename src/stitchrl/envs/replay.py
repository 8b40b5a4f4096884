"""Does a simulator give the data's physics? One logged step at a time is played again in it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stitchrl.data.dataset import Dataset
from stitchrl.envs.simulator import Simulator

ROWS = 2000
# The right physics errs by about 1e-6 in the median row, and other physics by 1e-3 or more.
MATCHING_MEDIAN = 1e-4
OFF = 1e-3  # a row that errs by this much; a wrong contact margin spoils a third of them
TOLERATED_SHARE = 0.1
CLIPPED_VELOCITY = 10.0
# For each robot whose observation is its state: the leading positions that it leaves out.
HIDDEN_POSITIONS = {"HalfCheetahEnv": 1, "HopperEnv": 1, "Walker2dEnv": 1, "AntEnv": 2}


@dataclass(frozen=True)
class Replay:
    rows: int
    median_error: float
    max_error: float
    share_off: float
    matches: bool


def _restore(env: Any, observation: np.ndarray) -> bool:
    """Put the simulator in the state that was observed, if the observation tells it."""
    family = {kind.__name__ for kind in type(env).__mro__}
    if "PendulumEnv" in family:
        env.state = np.array([np.arctan2(observation[1], observation[0]), observation[2]])
    elif family & {"CartPoleEnv", "MountainCarEnv", "Continuous_MountainCarEnv"}:
        env.state, env.steps_beyond_terminated = observation, None
    elif robot := next((name for name in HIDDEN_POSITIONS if name in family), None):
        hidden = HIDDEN_POSITIONS[robot] * env._exclude_current_positions_from_observation
        positions, velocities, _ = np.split(
            observation, np.cumsum([env.model.nq - hidden, env.model.nv])
        )
        if robot in ("HopperEnv", "Walker2dEnv") and np.abs(velocities).max() >= CLIPPED_VELOCITY:
            return False
        env.set_state(np.concatenate([np.zeros(hidden), positions]), velocities)
    else:
        return False
    return True


def replay(dataset: Dataset, simulator: Simulator) -> Replay | None:
    """None where observations do not give the simulator's whole state."""
    rows = dataset.transition_rows()
    rows = rows[dataset.next_rows[rows] != rows]
    if len(rows) > ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, ROWS, replace=False))
    simulator.reset(0)
    errors = []
    for row, logged in zip(rows, dataset.next_observations(rows), strict=True):
        if _restore(simulator.env.unwrapped, dataset.observations[row].astype(np.float64)):
            errors.append(np.abs(simulator.step(dataset.actions[row])[0] - logged).max())
    if not errors:
        return None
    median, share_off = float(np.median(errors)), float(np.mean(np.greater(errors, OFF)))
    matches = median < MATCHING_MEDIAN and share_off < TOLERATED_SHARE
    return Replay(len(errors), median, float(max(errors)), share_off, matches)
