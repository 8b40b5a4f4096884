"""What policies would earn, judged from logged episodes alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from stitchrl.data.dataset import UNKNOWN, Dataset, evenly
from stitchrl.errors import InputError
from stitchrl.evaluate import fqe
from stitchrl.evaluate.settings import Estimation
from stitchrl.evaluate.support import Support
from stitchrl.nets.policy import CPU
from stitchrl.policy import Policy
from stitchrl.training.batch import Batch
from stitchrl.training.replay import OfflineReplay

STARTS = 1000  # episodes, at most
BLOCK = 256  # rows that pass through a network at a time


@dataclass(frozen=True)
class Estimate:
    values: list[float]  # the discounted return from each start
    lowest: float  # the lower fit's mean, less the standard error of its gain over the log
    distance: float
    outside: float


@dataclass(frozen=True)
class Logged:
    """The behaviour in the log, on the same scale."""

    value: float  # from its own rewards
    fitted: float  # estimated as a policy is, which shows the method's error
    episodes: int
    transitions: int
    settled: bool  # whether the fit was long enough for its discount


class Estimator:
    def __init__(self, dataset: Dataset, estimation: Estimation, device: torch.device = CPU):
        self.dataset, self.estimation, self.device = dataset, estimation, device
        self.replay, self.rows = OfflineReplay(dataset, CPU), dataset.transition_rows()
        starts = dataset.episode_starts()
        starts = starts[dataset.next_rows[starts] != UNKNOWN]
        if not len(starts):
            raise InputError("no episode starts with a step whose next observation is known.")
        self.starts = evenly(starts, STARTS)
        self.logged_actions = self.replay.actions.numpy()
        self.support = Support(dataset)

    def _batches(self, rows: np.ndarray) -> Iterator[Batch]:
        for block in torch.from_numpy(np.searchsorted(self.rows, rows)).split(BLOCK):
            yield self.replay.sample(block[None])

    def _actions(self, policy: Policy, rows: np.ndarray, field: str = "observations") -> np.ndarray:
        random, found = [np.random.default_rng(0)], []
        for batch in self._batches(rows):
            seen = getattr(batch, field).numpy()
            found.append(policy.act(seen, random * seen.shape[1])[0])
        # An action that overflowed counts as one far outside the data.
        return np.nan_to_num(self.dataset.action_space.to_unit(np.concatenate(found)), nan=10)

    @torch.no_grad()
    def _values(self, fitted: fqe.FQE, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """(fits, policies, rows), for each policy's own actions."""
        each_member = torch.from_numpy(np.concatenate([actions] * fqe.FITS))
        found, blocks = [], each_member.to(self.device).split(BLOCK, 1)
        for batch, own in zip(self._batches(rows), blocks, strict=True):
            scaled = fitted.policy.scale(batch.observations.to(self.device))
            found.append(fitted.values(fitted.network, scaled, own).clamp(*fitted.bounds))
        return torch.cat(found, 1).unflatten(0, (fqe.FITS, -1)).double().cpu().numpy()

    def _goes_on(self) -> np.ndarray:
        """Whether each row leads to a next one whose action was logged."""
        rows = np.arange(len(self.dataset))
        return (self.dataset.next_rows == rows + 1) & (rows + 1 < len(rows))

    def _logged_values(self, fitted: fqe.FQE) -> np.ndarray:
        """Discounted sums of the logged rewards. Where an episode is cut off, the estimate stands
        in for the rest, since a policy's estimate also looks past a time limit."""
        data, discount = self.dataset, self.estimation.discount
        usable = np.append(data.next_rows[1:] != UNKNOWN, False)
        stops = np.flatnonzero(data.terminals | ~self._goes_on() | ~usable)
        lasts = stops[np.searchsorted(stops, self.starts)]
        actions = np.stack([self.logged_actions[lasts]] * (len(fitted.members) // fqe.FITS))
        estimated = self._values(fitted, lasts, actions)[:, 0].mean(0)
        rests = np.where(data.terminals[lasts], data.rewards[lasts], estimated)
        return np.array(
            [
                np.append(data.rewards[start:last], rest) @ discount ** np.arange(last - start + 1)
                for start, last, rest in zip(self.starts, lasts, rests, strict=True)
            ]
        )

    def estimate(
        self, policies: Sequence[Policy], on_progress: Callable[[int], None] = lambda step: None
    ) -> tuple[Logged, list[Estimate]]:
        """One stacked fit, whose first member is the logged behaviour."""
        next_actions = np.stack([self.logged_actions] * (1 + len(policies)))
        # After an episode's last logged action, that action is taken to be held.
        next_actions[0] = self.logged_actions[np.arange(len(self.dataset)) + self._goes_on()]
        for own, policy in zip(next_actions[1:], policies, strict=True):
            own[self.rows] = self._actions(policy, self.rows, "next_observations")
        learner = fqe.learner_for(self.dataset, next_actions, self.estimation, self.device)
        fitted = fqe.fit(learner, on_progress)
        first = [
            self.logged_actions[self.starts],
            *(self._actions(p, self.starts) for p in policies),
        ]
        logged, *values = self._values(fitted, self.starts, np.stack(first)).swapaxes(0, 1)
        estimates = []
        for policy, own in zip(policies, values, strict=True):
            actions = self._actions(policy, self.support.rows)
            strays = self.support.distance(actions), self.support.outside(actions)
            error = (own - logged).mean(0).std() / np.sqrt(max(1, len(self.starts) - 1))
            estimates.append(Estimate(own.mean(0).tolist(), own.mean(1).min() - error, *strays))
        counts = len(self.dataset.episode_ends), len(self.rows), self.estimation.settles()
        return Logged(self._logged_values(fitted).mean(), logged.mean(), *counts), estimates
