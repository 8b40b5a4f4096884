"""Cal-QL (Nakamoto et al. 2023): CQL that never pushes Q below the return that the data earned.

Values then have the right scale when fine-tuning starts, so poor actions do not look better.
"""

import torch
from torch import Tensor

from stitchrl.agents.cql import CQL
from stitchrl.training.batch import Batch


class CalQL(CQL):
    needs_returns = True

    def calibrated(self, values: Tensor, batch: Batch) -> Tensor:
        assert batch.returns is not None
        of_policy, uniform = values.split(2 * self.settings.action_samples, dim=2)
        return torch.cat([of_policy.maximum(batch.returns[:, None, None]), uniform], dim=2)
