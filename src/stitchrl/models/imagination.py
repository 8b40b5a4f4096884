"""COMBO's buffer: the latest rounds of short rollouts of the policy in a learnt model."""

import torch
from torch import Tensor, nn

from stitchrl.agents.members import Members
from stitchrl.agents.settings.pessimistic import COMBOSettings
from stitchrl.data.dataset import Dataset
from stitchrl.models.dynamics import Ensemble
from stitchrl.nets.optim import target_of
from stitchrl.nets.policy import PolicyNetwork
from stitchrl.training.batch import Batch
from stitchrl.training.noise import Noise

WILD = 100  # standard deviations from the data's mean, past which a rollout ends
ALIVE = {
    "hopper": lambda s: (s[..., 0] > 0.7) & (s[..., 1].abs() < 0.2),
    "walker2d": lambda s: (s[..., 0] > 0.8) & (s[..., 0] < 2) & (s[..., 1].abs() < 1),
}


class Imagination(nn.Module):
    """A checkpoint holds the policies of the rounds, and not their far larger rollouts."""

    def __init__(self, members: Members, noise: Noise, policy: PolicyNetwork) -> None:
        super().__init__()
        self.settings: COMBOSettings = members.settings[0]
        self.members, self.noise = members, noise
        kept = self.settings.model_kept
        self.model = Ensemble(members, self.settings.model_hidden, kept).requires_grad_(False)
        rounds = self.settings.rollout_rounds
        self.policies = nn.ModuleList(target_of(policy) for _ in range(rounds))
        self.held: list[int | None] = [None] * rounds  # the round in each part of the table
        self.starts = kept * -(-self.settings.rollout_starts // kept)
        self.round_rows = self.starts * self.settings.rollout_length
        [size] = members.observations.input_shape
        self.widths = [size, members.actions.size, 1, size, 1]

    def start_from(self, dataset: Dataset) -> None:
        device = self.members.device
        self.states = torch.tensor(dataset.observations, device=device).view(len(dataset), -1)
        rows = len(self.held) * self.round_rows
        self.table = torch.zeros(len(self.members), rows, sum(self.widths), device=device)
        self.size = torch.ones((), dtype=torch.int64, device=device)

    def catch_up(self, step: int, policy: PolicyNetwork) -> None:
        """Make the round that is due at `step`, and after a resume the earlier ones again."""
        latest, since = divmod(step, self.settings.rollout_every)
        parts = len(self.held)
        if since == 0:
            self.policies[latest % parts].load_state_dict(policy.state_dict())
        for number in range(max(0, latest + 1 - parts), latest + 1):
            if self.held[part := number % parts] != number:
                self.held[part] = number
                self.table.chunk(parts, dim=1)[part].copy_(self.roll_out(number))
                self.size.fill_(min(latest + 1, parts) * self.round_rows)

    def step(
        self, states: Tensor, actions: Tensor, normal: Tensor, uniform: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Rewards, next states, and whether they go on. Each network takes a block of the rows."""
        model, rows, size = self.model, states.shape[:2], states.shape[2]
        inputs = torch.cat([states, actions], dim=2).view(
            len(model.highest), -1, model.input_mean.shape[2]
        )
        mean, log_variance, logits = model((inputs - model.input_mean) / model.input_std)
        drawn = torch.addcmul(mean, (log_variance / 2).exp(), normal.view_as(mean))
        outputs = torch.addcmul(
            model.output_mean, model.output_std, drawn.nan_to_num(WILD).clamp(-WILD, WILD)
        )
        change, rewards = outputs.view(*rows, -1).split([size, 1], dim=2)
        later = states + change

        centre, spread = (
            own[:: model.networks, :, :size] for own in (model.input_mean, model.input_std)
        )
        alive = ((later - centre).abs() < WILD * spread).all(2) & (drawn.abs() < WILD).view(
            *rows, -1
        ).all(2)
        if rule := ALIVE.get(self.settings.termination):
            return rewards, later, alive & rule(later)
        return rewards, later, alive & (uniform >= logits.sigmoid().view(rows))

    @torch.no_grad()
    def roll_out(self, number: int) -> Tensor:
        """A rollout that ends starts again from the data, so every round has as many rows."""
        policy = self.policies[number % len(self.held)]
        assert isinstance(policy, PolicyNetwork)
        size, steps = self.widths[0], []
        states, alive = self.states[:1], torch.tensor([[False]], device=self.members.device)
        for depth in range(self.settings.rollout_length):
            draws = self.noise.occasional(f"rollout {number} {depth}", self.starts)
            fresh = self.states[draws.integers() % len(self.states)]
            states = states.where(alive.unsqueeze(2), fresh)
            # Shuffled, so that each row meets a random network at each step.
            states = states.take_along_dim(draws.uniform().argsort(1).unsqueeze(2), 1)
            actions = policy.sample(policy.scale(states), draws.normal(self.widths[1]))[0]
            rewards, later, alive = self.step(
                states, actions, draws.normal(size + 1), draws.uniform()
            )
            steps.append(torch.cat([states, actions, rewards, later, alive.unsqueeze(2)], dim=2))
            states = later
        return torch.cat(steps, dim=1)

    def sample(self, rows: int) -> Batch:
        chosen = (self.noise.integers("imagined", rows) % self.size).unsqueeze(2)
        found = self.table.gather(1, chosen.expand(-1, -1, self.table.shape[2]))
        states, actions, rewards, later, alive = found.split(self.widths, dim=2)
        return Batch(states, actions, rewards.squeeze(2), later, alive.squeeze(2))
