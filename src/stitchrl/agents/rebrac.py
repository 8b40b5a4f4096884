"""ReBRAC (Tarasov et al. 2023): TD3 that pays for leaving the data, in both actor and target."""

from torch import Tensor

from stitchrl.agents.base import Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings.constrained import ReBRACSettings
from stitchrl.agents.td3 import TD3
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise


class ReBRAC(TD3[ReBRACSettings]):
    needs_next_actions = True

    def __init__(self, members: Members[ReBRACSettings], noise: Noise) -> None:
        super().__init__(members, noise)
        self.actor_beta = members.each("actor_beta")
        self.critic_beta = members.each("critic_beta")[:, None]

    def next_values(self, next_observations: Tensor, batch: Batch) -> Tensor:
        assert batch.next_actions is not None
        actions = self.smoothed_actions(next_observations)
        logged = batch.next_actions.repeat(1, 1 + len(batch.other_successors), 1)
        distance = (actions - logged).square().nansum(2)  # none where no next action was logged
        return self.target_value(next_observations, actions) - self.critic_beta * distance

    def update_actor(self, batch: Batch) -> Metrics:
        observations = self.actor_observations(batch)
        actions = self.policy.best(observations)
        q = self.value_of(observations, actions)
        distance = (actions - batch.actions).square().sum(2).mean(1)
        loss = self.actor_beta * distance - q.mean(1) / q.detach().abs().mean(1)
        self.actor_optimiser.minimise(loss)
        return {"actor_loss": loss, "bc_loss": distance}
