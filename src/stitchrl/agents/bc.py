"""Behaviour cloning: regression on continuous actions, classification on discrete ones."""

from torch import Tensor

from stitchrl.agents.base import Agent, Metrics
from stitchrl.agents.members import Members
from stitchrl.agents.settings.baselines import BCSettings
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise


def classification_loss(logits: Tensor, actions: Tensor, penalty: Tensor) -> Tensor:
    log_likelihood = logits.log_softmax(-1).gather(-1, actions.unsqueeze(-1))
    return penalty * logits.square().mean((1, 2)) - log_likelihood.mean((1, 2))


class BC(Agent[BCSettings]):
    def __init__(self, members: Members[BCSettings], noise: Noise) -> None:
        self.discrete = members.actions.kind == "discrete"
        super().__init__(members, noise, "argmax" if self.discrete else "tanh")
        self.logit_penalty = members.each("logit_penalty")
        self.optimiser = self.main_optimiser(self.policy, self.settings.lr)

    def regression_loss(self, batch: Batch) -> Tensor:
        return (self.policy.best(batch.observations) - batch.actions).square().mean((1, 2))

    def classification_loss(self, batch: Batch) -> Tensor:
        return classification_loss(
            self.policy(batch.observations), batch.actions, self.logit_penalty
        )

    def update(self, batch: Batch, tick: int) -> Metrics:
        loss = self.classification_loss(batch) if self.discrete else self.regression_loss(batch)
        return {"bc_loss": loss} | self.learn(self.optimiser, loss, batch)
