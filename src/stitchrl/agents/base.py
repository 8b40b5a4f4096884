"""What all agents share. Tensors are (members, batch, ...), and losses are (members,)."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic

from torch import Tensor, nn

from stitchrl.agents.members import Members, S
from stitchrl.augment.augmenter import Augmenter
from stitchrl.data.dataset import Dataset
from stitchrl.nets.critics import Critics
from stitchrl.nets.optim import Adam
from stitchrl.nets.policy import Architecture, Head, PolicyNetwork
from stitchrl.ssl.base import Objective
from stitchrl.ssl.curl import CURL
from stitchrl.ssl.spr import SPR
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise

Metrics = dict[str, Tensor]


class Agent(nn.Module, Generic[S]):
    ticks = 1  # the forms that an update can take. On CUDA each is one graph.
    capturable = True
    needs_next_actions = False
    needs_returns = False

    def __init_subclass__(cls) -> None:
        """A replay would silently freeze whatever a user's `update` keeps in Python."""
        super().__init_subclass__()
        if not cls.__module__.startswith("stitchrl.") and "capturable" not in vars(cls):
            cls.capturable = False

    def __init__(
        self,
        members: Members[S],
        noise: Noise,
        head: Head,
        quantiles: int = 1,
        details: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.members = members
        self.settings = members.settings[0]
        self.noise = noise
        self.rows = self.settings.batch_size  # to sample for each update
        architecture = Architecture(
            members.observations, members.actions, head, self.settings.hidden, details or {}
        )
        self.policy = PolicyNetwork.of(
            members.generators("policy"),
            architecture,
            precision=self.settings.precision,
            quantiles=quantiles,
            mean_image=self.settings.observation_scaling == "mean_image",
            device=members.device,
        )
        augments = [own.augment for own in members.settings if own.augment]
        self.augmenter = Augmenter(augments, noise, self.policy.scale) if augments else None
        self.ssl: Objective | None = None

    def read(self, dataset: Dataset) -> None:
        """Take from the dataset what batches do not bring. Called before every phase on it."""

    def begin(self, step: int, count: int) -> int:
        """The host's part of the `count`-th update, such as a schedule. Returns its tick."""
        return count % self.ticks

    def update(self, batch: Batch, tick: int) -> Metrics:
        """One step of learning. It may be captured as a graph, so it reads nothing back."""
        raise NotImplementedError

    def explore(self, observations: Tensor, step: int) -> Tensor:
        """The actions to take in online training."""
        raise NotImplementedError

    def predicted_values(self, observations: Tensor) -> Tensor | None:
        """What the agent expects its policy to earn, if it learns values."""
        return None

    def action_noise(self, purpose: str, observations: Tensor) -> Tensor:
        return self.noise.normal(purpose, observations.shape[1], self.members.actions.size)

    def view(self, raw: Batch) -> Batch:
        """A sampled batch as the losses see it."""
        return self.augmenter(raw) if self.augmenter else raw.map_observations(self.policy.scale)

    def unaugmented(self, batch: Batch) -> Batch:
        assert batch.raw
        return batch.raw.map_observations(self.policy.scale)

    def adam(self, weights: Iterable[Tensor], lr: float | Tensor) -> Adam:
        return Adam(weights, len(self.members), lr, self.settings.adam_epsilon or 1e-8)

    def main_optimiser(self, network: PolicyNetwork | Critics, lr: float) -> Adam:
        """For the network whose encoder a self-supervised loss also trains. Use it by `learn`."""
        if not (ssl := self.settings.ssl):
            return self.adam(network.parameters(), lr)
        if ssl.kind == "curl":
            self.ssl = CURL(self.members, network.trunk(), self.noise, self.policy.scale)
        else:
            self.ssl = SPR(self.members, network.trunk())
        own = self.ssl.to(self.members.device).own_weights()
        optimiser = self.adam([*network.parameters(), *own], lr)
        if ssl.pretrained_lr_divisor:
            optimiser.set_lr([*self.ssl.encoder.parameters(), *own], lr / ssl.pretrained_lr_divisor)
        return optimiser

    def learn(self, optimiser: Adam, loss: Tensor, batch: Batch) -> Metrics:
        """One step on the agent's main loss and on the self-supervised one, if there is one."""
        if not self.ssl:
            optimiser.minimise(loss)
            return {}
        own = self.ssl.loss(batch)
        optimiser.minimise(loss + self.ssl.weight * own)
        self.ssl.refresh()
        return {"ssl_loss": own}

    def adopt_model(self, fitted: Mapping[str, Tensor]) -> None:
        """Take over a model of the data, from the state of the phase that fitted it."""
        raise NotImplementedError

    def adopt(self, pretrained: Mapping[str, Tensor]) -> None:
        """Take over what SGI's pre-training learnt, and the scaling that it learnt under."""
        assert self.ssl
        for name, module in (("encoder.", self.ssl.encoder), ("spr.", self.ssl)):
            module.load_state_dict({key: pretrained[name + key] for key in module.state_dict()})
        self.policy.mean.copy_(pretrained["policy.mean"])
        self.policy.std.copy_(pretrained["policy.std"])
