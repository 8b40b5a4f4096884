"""The settings of `agent: d3rlpy.<Name>`. Only checking a `config` imports d3rlpy."""

from dataclasses import dataclass
from typing import Any, ClassVar

from stitchrl.agents.settings.value import RewardSettings
from stitchrl.errors import needs_extra
from stitchrl.schema import setting

DISCRETE = "DiscreteBC DiscreteBCQ DiscreteCQL DiscreteSAC DoubleDQN DQN NFQ"
CONTINUOUS = (
    "AWAC BC BCQ BEAR CalQL CQL CRR DDPG IQL PLAS PLASWithPerturbation ReBRAC SAC TD3 TD3PlusBC"
)
# Keys of d3rlpy's configs whose work our sampler does, and what to give in their place.
REPLACED = {
    "batch_size": "'batch_size'",
    "gamma": "'discount'",
    "observation_scaler": "'observation_scaling'",
    "action_scaler": "the task's 'actions'",
    "reward_scaler": "'reward_scale' or 'return_range'",
    "compile_graph": "one of our own agents",
}
WARM_UPS = ("warmup_steps", "rl_start_step")


@dataclass(frozen=True, kw_only=True)
class D3rlpySettings(RewardSettings):
    implementation = "stitchrl.agents.d3rlpy:D3rlpy"
    algorithm: ClassVar[str]

    discount: float = setting(0.99, ge=0, le=1)
    config: dict[str, Any] | None = None  # arguments of d3rlpy's <Name>Config

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ssl or self.precision != "fp32" or self.adam_epsilon or self.compile:
            raise ValueError(
                "d3rlpy makes its own networks and optimisers, so 'ssl', 'precision', 'compile' "
                "and 'adam_epsilon' do not apply"
            )
        for key in REPLACED.keys() & (self.config or {}).keys():
            raise ValueError(f"'config.{key}' would have no effect. Use {REPLACED[key]}")

    def misfit(self, actions: str, pixels: bool) -> str | None:
        with needs_extra("d3rlpy"):
            from stitchrl.agents.d3rlpy import config_fault
        return config_fault(self, pixels) or super().misfit(actions, pixels)


def _for_algorithm(name: str, kind: str) -> type[D3rlpySettings]:
    facts = {"algorithm": name, "action_kinds": (kind,), "action_kinds_with_pixels": (kind,)}
    return type(f"{name}Settings", (D3rlpySettings,), facts)


ALGORITHMS = {
    f"d3rlpy.{name}": _for_algorithm(name, kind)
    for kind, names in (("continuous", CONTINUOUS), ("discrete", DISCRETE))
    for name in names.split()
}
