"""Online batches that keep a share of the dataset's rows, as in RLPD (Ball et al. 2023)."""

from torch import Tensor

from stitchrl.training.batch import Batch
from stitchrl.training.replay import Replay, Returns


class Mixture:
    def __init__(self, offline: Replay, online: Replay, share: float) -> None:
        self.offline, self.online, self.share = offline, online, share

    def sample(self, draws: Tensor, horizon: int | None, next_actions: bool) -> Batch:
        rows = draws.shape[1]
        first = min(max(1, round(self.share * rows)), rows - 1)
        logged = self.offline.sample(draws[:, :first], horizon, next_actions)
        return logged.followed_by(self.online.sample(draws[:, first:], horizon, next_actions))

    def keep_returns(self, returns_to_go: Returns) -> None:
        self.offline.keep_returns(returns_to_go)
        self.online.keep_returns(returns_to_go)

    def largest_reward(self) -> float:
        return max(self.offline.largest_reward(), self.online.largest_reward())
