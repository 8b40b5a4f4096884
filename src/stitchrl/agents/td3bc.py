"""TD3+BC (Fujimoto and Gu 2021): TD3 whose actor also imitates the data."""

from torch import Tensor

from stitchrl.agents.base import Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings.constrained import TD3BCSettings
from stitchrl.agents.td3 import TD3
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise


class TD3BC(TD3[TD3BCSettings]):
    def __init__(self, members: Members[TD3BCSettings], noise: Noise) -> None:
        super().__init__(members, noise)
        self.alpha = members.each("alpha")

    def next_values(self, next_observations: Tensor, batch: Batch) -> Tensor:
        return self.target_value(next_observations, self.smoothed_actions(next_observations))

    def update_actor(self, batch: Batch) -> Metrics:
        observations = self.actor_observations(batch)
        actions = self.policy.best(observations)
        q = self.critics.first(observations, actions)
        weight = self.alpha / q.detach().abs().mean(1)
        imitation = (actions - batch.actions).square().mean((1, 2))
        loss = imitation - weight * q.mean(1)
        self.actor_optimiser.minimise(loss)
        return {"actor_loss": loss, "bc_loss": imitation}
