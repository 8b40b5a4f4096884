"""What all agents share. Tensors are (members, batch, ...), and losses are (members,)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from stitchrl.agents.settings import ActorCriticSettings, Settings
from stitchrl.files import derive_seed
from stitchrl.nets.critics import Critics
from stitchrl.nets.layers import Generators
from stitchrl.nets.optim import Adam, target_of
from stitchrl.nets.policy import Architecture, Head, PolicyNetwork
from stitchrl.spaces import ActionSpace, ObservationSpace
from stitchrl.training.noise import Noise
from stitchrl.training.replay import Batch

S = TypeVar("S", bound=Settings)
A = TypeVar("A", bound=ActorCriticSettings)
Metrics = dict[str, Tensor]


@dataclass(frozen=True)
class Members(Generic[S]):
    """The runs of a pack. Their settings differ in `per_member` fields at most."""

    settings: Sequence[S]
    seeds: Sequence[int]
    observations: ObservationSpace
    actions: ActionSpace
    device: torch.device

    def __len__(self) -> int:
        return len(self.seeds)

    def each(self, name: str) -> Tensor:
        """A numeric setting, as one value for each member."""
        return torch.tensor([getattr(own, name) for own in self.settings], device=self.device)

    def generators(self, network: str) -> Generators:
        """On the CPU, so that a seed starts from the same weights on every device."""
        return [torch.Generator().manual_seed(derive_seed(seed, network)) for seed in self.seeds]


class Agent(nn.Module, Generic[S]):
    period = 1  # updates repeat with this period; `update` is told its place in it

    def __init__(self, members: Members[S], noise: Noise, head: Head) -> None:
        super().__init__()
        self.members = members
        self.settings = members.settings[0]
        self.noise = noise
        architecture = Architecture(
            members.observations, members.actions, head, self.settings.hidden
        )
        self.policy = PolicyNetwork(
            members.generators("policy"), architecture, self.settings.precision
        ).to(members.device)

    def update(self, batch: Batch, tick: int) -> Metrics:
        """One step of learning. It may be captured as a graph, so it reads nothing back."""
        raise NotImplementedError

    def explore(self, observations: Tensor) -> Tensor:
        """The actions to take in online training."""
        raise NotImplementedError

    def action_noise(self, purpose: str, observations: Tensor) -> Tensor:
        return self.noise.normal(purpose, observations.shape[1], self.members.actions.size)


class ActorCritic(Agent[A]):
    def __init__(self, members: Members[A], noise: Noise, head: Head) -> None:
        super().__init__(members, noise, head)
        settings = self.settings
        self.critics = Critics(
            members.generators("critics"),
            settings.critics,
            members.observations.input_shape[0] + members.actions.size,
            settings.hidden,
            settings.precision,
        ).to(members.device)
        self.target_critics = target_of(self.critics)
        self.actor_optimiser = Adam(self.policy.parameters(), len(members), settings.actor_lr)
        self.critic_optimiser = Adam(self.critics.parameters(), len(members), settings.critic_lr)
        self.discount = members.each("discount")[:, None]
        self.reward_scale = members.each("reward_scale")[:, None]
        self.reward_shift = members.each("reward_shift")[:, None]

    def backup(self, batch: Batch, next_values: Tensor) -> Tensor:
        rewards = torch.addcmul(self.reward_shift, self.reward_scale, batch.rewards)
        return torch.addcmul(rewards, self.discount * batch.continues, next_values)

    def targets(self, batch: Batch) -> Tensor:
        """What the critics regress on, without gradient."""
        raise NotImplementedError

    def update_critics(self, batch: Batch) -> Metrics:
        q = self.critics(batch.observations, batch.actions)
        loss = td_loss(q, self.targets(batch))
        self.critic_optimiser.minimise(loss)
        return {"td_loss": loss, "q": q.detach().mean((1, 2))}


def td_loss(q: Tensor, targets: Tensor) -> Tensor:
    """A mean over the batch and a sum over the critics."""
    return (q - targets.unsqueeze(1)).square().mean(2).sum(1)
