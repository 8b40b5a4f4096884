"""BCQ's policies, which act by the highest value among the actions that the data makes likely."""

import torch
from torch import Tensor

from stitchrl.nets.critics import Critics
from stitchrl.nets.layers import MLP, Generators
from stitchrl.nets.policy import PolicyNetwork

LATENT_LIMIT = 0.5


def joined(*parts: Tensor) -> Tensor:
    return torch.cat(parts, dim=-1)


class Candidates(PolicyNetwork):
    """`net` perturbs what the decoder proposes, and a copy of the first critic judges.

    The latents that it acts with are drawn once, so one observation always gives one action.
    """

    latents: Tensor
    max_perturbation: Tensor

    def build(self, generators: Generators, precision: str, device: torch.device) -> None:
        own, details = self.architecture, self.architecture.details
        [inputs], size = own.observations.input_shape, own.actions.size
        self.net = MLP(generators, [inputs + size, *own.hidden, size], precision)
        self.decoder = MLP(generators, [inputs + 2 * size, *details["decoder"], size], precision)
        self.judge = MLP(generators, [inputs + size, *own.hidden, 1], precision, details["norm"])
        self.judge.requires_grad_(False)
        latents = [torch.randn(details["count"], 2 * size, generator=each) for each in generators]
        self.register_buffer("latents", torch.stack(latents))
        self.register_buffer("max_perturbation", torch.zeros(len(generators), 1, 1))

    @torch.no_grad()
    def judge_by(self, critics: Critics) -> None:
        for copy, weight in zip(self.judge.parameters(), critics.parameters(), strict=True):
            copy.copy_(weight[:: critics.count])

    def decode(self, observations: Tensor, latents: Tensor) -> Tensor:
        return self.decoder(joined(observations, latents)).tanh()

    def candidates(self, observations: Tensor, latents: Tensor, perturbation: MLP) -> Tensor:
        with torch.no_grad():
            proposed = self.decode(observations, latents.clamp(-LATENT_LIMIT, LATENT_LIMIT))
        change = perturbation(joined(observations, proposed)).tanh()
        return torch.addcmul(proposed, self.max_perturbation, change).clamp(-1, 1)

    def best(self, observations: Tensor) -> Tensor:
        rows, count = observations.shape[1], self.latents.shape[1]
        repeated = observations.repeat_interleave(count, dim=1)
        actions = self.candidates(repeated, self.latents.repeat(1, rows, 1), self.net)
        values = self.judge(joined(repeated, actions)).unflatten(1, (rows, count))
        chosen = values.argmax(2, keepdim=True).expand(-1, -1, 1, actions.shape[2])
        return actions.unflatten(1, (rows, count)).gather(2, chosen).squeeze(2)


class Screened(PolicyNetwork):
    """Each action's outputs are its quantiles, and then the logit of a cloned policy."""

    threshold: Tensor
    other_outputs = 1

    def build(self, generators: Generators, precision: str, device: torch.device) -> None:
        super().build(generators, precision, device)
        self.register_buffer("threshold", torch.zeros(len(generators), 1, 1))

    def values_and_logits(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self(observations).unflatten(-1, (-1, self.quantiles + 1))
        return outputs[..., :-1], outputs[..., -1]

    def action_values(self, observations: Tensor) -> Tensor:
        return self.values_and_logits(observations)[0]

    def best(self, observations: Tensor) -> Tensor:
        values, logits = self.values_and_logits(observations)
        likely = logits - logits.amax(-1, keepdim=True) > self.threshold.log()
        return values.mean(-1).where(likely, -torch.inf).argmax(-1)
