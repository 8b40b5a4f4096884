"""COMBO (Yu et al. 2021): CQL on real and imagined transitions, which raises only the real ones."""

from collections.abc import Mapping

from torch import Tensor

from stitchrl.agents.base import Metrics
from stitchrl.agents.cql import CQL
from stitchrl.agents.members import Members
from stitchrl.data.dataset import Dataset
from stitchrl.models.imagination import Imagination
from stitchrl.nets.optim import Adam
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise


class COMBO(CQL):
    """The model is not fitted again online, so there every row is real."""

    def __init__(self, members: Members, noise: Noise) -> None:
        super().__init__(members, noise)
        self.imagination = Imagination(members, noise, self.policy)
        if not self.settings.online:
            self.rows = min(self.rows, max(2, round(members.settings[0].real_share * self.rows)))
        self.imagined_rows = self.settings.batch_size - self.rows

    def read(self, dataset: Dataset) -> None:
        super().read(dataset)
        if self.imagined_rows:
            self.imagination.start_from(dataset)

    def adopt_model(self, fitted: Mapping[str, Tensor]) -> None:
        self.imagination.model.adopt_best(fitted)

    def begin(self, step: int, count: int) -> int:
        if self.imagined_rows:
            self.imagination.catch_up(step, self.policy)
        return super().begin(step, count)

    def view(self, raw: Batch) -> Batch:
        if self.imagined_rows:
            raw = raw.followed_by(self.imagination.sample(self.imagined_rows))
        return super().view(raw)

    def next_values(self, next_observations: Tensor, batch: Batch) -> Tensor:
        return self.target_value(next_observations, self.sample("target", next_observations)[0])

    def gap(self, soft_maximum: Tensor, q: Tensor) -> Tensor:
        return soft_maximum.mean(2) - q[..., : self.rows].mean(2)

    def learn(self, optimiser: Adam, loss: Tensor, batch: Batch) -> Metrics:
        """A self-supervised loss sees the real rows alone."""
        return super().learn(optimiser, loss, batch.first(self.rows) if self.ssl else batch)
