"""d3rlpy's networks behind our policy's interface, with their weights in our files."""

import contextlib
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from stitchrl.nets.layers import Generators
from stitchrl.nets.policy import PolicyNetwork

with contextlib.redirect_stderr(io.StringIO()):  # it imports gym, which prints a notice
    _precision = torch.get_float32_matmul_precision()
    import d3rlpy

    torch.set_float32_matmul_precision(_precision)  # with a GPU, it turns TF32 on for everyone

SAMPLING = ("BCQ", "BEAR", "CRR")  # they act by the best of random candidates

__all__ = ["Wrapped", "config_class", "d3rlpy", "hold_stacked", "seeded", "unless_diverged"]


def config_class(algorithm: str) -> Any:
    return getattr(d3rlpy.algos, f"{algorithm}Config")


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """d3rlpy draws from torch's global generators."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(seed)
        yield


def unless_diverged(call: Callable[..., Any], *arguments: Any, otherwise: Any) -> Any:
    """torch's distributions raise on NaN, and one member's must not stop the others."""
    try:
        return call(*arguments)
    except (ValueError, RuntimeError) as error:
        if "nan" in str(error):
            return otherwise
        raise


def hold_stacked(holder: nn.Module, members: Sequence[Mapping[str, Tensor]]) -> None:
    """Make each member's tensors views of stacked buffers, which save and load like any other."""
    for name in members[0]:
        stacked = torch.stack([own[name].detach() for own in members])
        holder.register_buffer(name.replace(".", "/"), stacked)
        for own, view in zip(members, stacked, strict=True):
            own[name].data = view


class Wrapped(PolicyNetwork):
    def build(self, generators: Generators, precision: str, device: torch.device) -> None:
        own = self.architecture
        config = config_class(own.details["algorithm"]).deserialize_from_dict(own.details["config"])
        self.impls, weights = [], []
        for generator in generators:
            with seeded(generator.initial_seed(), device):
                algorithm = config.create(f"{device.type}:{device.index or 0}")
                algorithm.create_impl(own.observations.input_shape, own.actions.size)
            self.impls.append(algorithm.impl)
            modules = nn.ModuleDict(algorithm.impl.modules.get_torch_modules())
            weights.append(dict([*modules.named_parameters(), *modules.named_buffers()]))
        hold_stacked(self, weights)

    def _best_of(self, impl: Any, observations: Tensor) -> Tensor:
        rows, space = len(observations), self.architecture.actions
        unknown = observations.new_full((rows, space.size), torch.nan)
        if space.kind == "discrete":
            unknown = observations.new_zeros(rows, dtype=torch.int64)
        with seeded(0, observations.device):
            return unless_diverged(impl.predict_best_action, observations, otherwise=unknown)

    def why_not_exportable(self) -> str | None:
        algorithm = self.architecture.details["algorithm"]
        return f"d3rlpy's {algorithm} draws random actions" if algorithm in SAMPLING else None

    def best(self, observations: Tensor) -> Tensor:
        if torch.compiler.is_compiling():  # for export, where the batch's size is open
            actions = self.impls[0].predict_best_action(observations[0]).unsqueeze(0)
        else:
            actions = self._best_of_each(observations)
        return actions.clamp(-1, 1) if actions.is_floating_point() else actions

    def _best_of_each(self, observations: Tensor) -> Tensor:
        # Alone, an observation meets the same random numbers wherever it stands in the batch.
        rows = 1 if self.architecture.details["algorithm"] in SAMPLING else observations.shape[1]
        return torch.stack(
            [
                torch.cat([self._best_of(impl, part) for part in own.split(rows)])
                for impl, own in zip(self.impls, observations, strict=True)
            ]
        )
