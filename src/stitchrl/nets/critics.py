"""Action-value networks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from stitchrl.nets.encoder import Encoder
from stitchrl.nets.layers import MLP, Generators


class Critics(nn.Module):
    """Several Q(s, a) for each member: (members, batch, ·) to (members, critics, batch)."""

    def __init__(
        self,
        generators: Generators,
        count: int,
        inputs: int,
        hidden: Sequence[int],
        precision: str,
        norm: str | None = None,
    ) -> None:
        super().__init__()
        self.count = count
        each_critic = [generator for generator in generators for _ in range(count)]
        self.net = MLP(each_critic, [inputs, *hidden, 1], precision, norm)

    def trunk(self) -> Encoder:
        return Encoder(self.net.hidden_layers(), self.net.hidden_dtype, critics=self.count)

    def _inputs(self, observations: Tensor, actions: Tensor) -> Tensor:
        inputs = torch.cat([observations, actions], dim=-1)
        return inputs.unsqueeze(1).expand(-1, self.count, -1, -1).flatten(0, 1)

    def forward(self, observations: Tensor, actions: Tensor, frozen: bool = False) -> Tensor:
        values = self.net(self._inputs(observations, actions), frozen)
        return values.view(len(actions), self.count, -1)

    def of_many(self, observations: Tensor, actions: Tensor) -> Tensor:
        """For actions (members, n, batch, ·), the values (members, critics, n, batch)."""
        count = actions.shape[1]
        values = self(observations.repeat(1, count, 1), actions.flatten(1, 2))
        return values.unflatten(2, (count, -1))

    def slopes(self, observations: Tensor, actions: Tensor) -> Tensor:
        """Each critic's gradient in the action, (members, critics, batch, ·), to learn from."""
        inputs = self._inputs(observations, actions).detach().requires_grad_()
        [slopes] = torch.autograd.grad(self.net(inputs).sum(), inputs, create_graph=True)
        return slopes[..., -actions.shape[-1] :].unflatten(0, (-1, self.count))

    def minimum(self, observations: Tensor, actions: Tensor) -> Tensor:
        """The lowest critic's value, with gradients to the inputs alone."""
        return self(observations, actions, frozen=True).amin(1)

    def first(self, observations: Tensor, actions: Tensor) -> Tensor:
        """The first critic's value, with gradients to the inputs alone. The others do not run."""
        inputs = torch.cat([observations, actions], dim=-1)
        return self.net(inputs, frozen=True, every=self.count).squeeze(-1)
