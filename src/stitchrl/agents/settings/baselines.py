"""The settings of the agents that take no care of the data's limits."""

from dataclasses import dataclass

from stitchrl.agents.settings.base import Settings
from stitchrl.agents.settings.value import ActorCriticSettings, QNetworkSettings
from stitchrl.schema import per_member, setting


@dataclass(frozen=True, kw_only=True)
class RandomSettings(Settings):
    implementation = "stitchrl.agents.random:Random"
    action_kinds = action_kinds_with_pixels = ("continuous", "discrete")
    augment_options = ("k_aug", "no_c_aug", "critic_only")  # it ignores every setting

    steps: int = setting(0, ge=0)


@dataclass(frozen=True, kw_only=True)
class BCSettings(Settings):
    implementation = "stitchrl.agents.bc:BC"
    action_kinds = action_kinds_with_pixels = ("continuous", "discrete")

    lr: float = setting(1e-3, gt=0)
    logit_penalty: float = per_member(0.5, ge=0)  # discrete actions only


@dataclass(frozen=True, kw_only=True)
class DQNSettings(QNetworkSettings):
    implementation = "stitchrl.agents.dqn:DQN"
    action_kinds = action_kinds_with_pixels = ("discrete",)

    double: bool = False

    def double_q(self) -> bool:
        return self.double


@dataclass(frozen=True, kw_only=True)
class SACSettings(ActorCriticSettings):
    implementation = "stitchrl.agents.sac:SAC"

    temperature: float = per_member(1.0, gt=0)  # at the start
    temperature_lr: float = setting(3e-4, ge=0)
    target_subset: int | None = setting(None, ge=1)  # critics in the target's minimum; all if unset

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target_subset and self.target_subset > self.critics:
            raise ValueError("'target_subset' cannot be more than 'critics'")
