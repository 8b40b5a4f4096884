"""Whether a log holds actions like a policy's. Where it does not, an estimate is a guess."""

from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from stitchrl.data.dataset import Dataset, evenly

PROBES = 1000  # states at which a policy is compared with the log
REFERENCES = 50_000  # rows among which their neighbours are sought
NEIGHBOURS, FOR_EACH_CHOICE = 20, 4
NEAR_IN_TIME = 10  # rows. These are the same visit, not another one
MARGIN = 1.25
LEAST_REACH = 0.1  # in an action range of 2


def _features(dataset: Dataset, rows: np.ndarray) -> Tensor:
    if dataset.observation_space.pixels:
        blocks = torch.from_numpy(dataset.observations[rows]).split(PROBES)
        return torch.cat([F.adaptive_avg_pool2d(each.float(), 12).flatten(1) for each in blocks])
    mean, std = dataset.observation_moments()
    return torch.from_numpy(
        (dataset.observations[rows].reshape(len(rows), -1) - mean) / std
    ).float()


class Support:
    """Compares an action with those that were logged in the most similar states.

    A discrete one is outside if it is none of them. A continuous one is outside if it lies further
    from them than they do from each other, or well beyond their range in any one dimension.
    """

    def __init__(self, dataset: Dataset) -> None:
        self.discrete = dataset.action_space.kind == "discrete"
        self.rows = evenly(dataset.transition_rows(), PROBES)
        others = evenly(dataset.transition_rows(), REFERENCES)
        distances = torch.cdist(_features(dataset, self.rows), _features(dataset, others))
        same_visit = abs(self.rows[:, None] - others) <= NEAR_IN_TIME
        distances[torch.from_numpy(same_visit)] = torch.inf
        count = max(NEIGHBOURS, FOR_EACH_CHOICE * dataset.action_space.size * self.discrete)
        nearest = distances.topk(min(count, len(others)), largest=False).indices.numpy()
        self.logged, self.nearby = (
            dataset.action_space.to_unit(dataset.actions[rows])
            for rows in (self.rows, others[nearest])
        )

    def _apart(self, actions: np.ndarray, others: np.ndarray) -> np.ndarray:
        if self.discrete:
            return 2.0 * (actions != others)
        return np.sqrt(np.square(actions - others).mean(-1))

    @cached_property
    def _reach(self) -> np.ndarray:
        among = self._apart(self.nearby[:, :, None], self.nearby[:, None])
        gaps = np.sort(among, axis=2)[..., min(1, among.shape[2] - 1)]  # past each one's own 0
        return np.maximum(LEAST_REACH, MARGIN * gaps.max(1))

    def distance(self, actions: np.ndarray) -> float:
        """From the action logged in the same state, as a share of the range."""
        return float(self._apart(actions, self.logged).mean() / 2)

    def outside(self, actions: np.ndarray) -> float:
        """The share of `rows` at which these actions are."""
        nearest = self._apart(actions[:, None], self.nearby).min(1)
        if self.discrete:
            return float((nearest > 0).mean())
        low, high = self.nearby.min(1), self.nearby.max(1)
        beyond = np.maximum(low - actions, actions - high)
        stray = (beyond > np.maximum(LEAST_REACH, (high - low) / 2)).any(1)
        far = nearest > self._reach
        return float((stray | far).mean())
