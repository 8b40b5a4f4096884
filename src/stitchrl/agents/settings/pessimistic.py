"""The settings of the agents that lower the values of what the data does not show."""

from dataclasses import dataclass
from typing import Literal

from stitchrl.agents.settings.base import DynamicsSettings, Settings, widths
from stitchrl.agents.settings.baselines import SACSettings
from stitchrl.agents.settings.online import ConservativeOnline
from stitchrl.agents.settings.value import EitherKindSettings
from stitchrl.schema import duration, per_member, setting


@dataclass(frozen=True, kw_only=True)
class CQLSettings(SACSettings, EitherKindSettings):
    implementation = "stitchrl.agents.cql:for_actions"
    augment_options = ("k_aug", "no_c_aug", "critic_only")
    continuous_only = ("critic_norm", "target_subset", "gradient_samples")

    actor_lr: float = setting(1e-4, gt=0)
    temperature_lr: float = setting(1e-4, ge=0)
    alpha: float = per_member(5.0, ge=0)  # the penalty's weight, per critic
    action_samples: int = setting(10, ge=1, le=1000)  # from each of the three proposals
    gradient_samples: int | None = setting(None, ge=1, le=1000)  # of those, to differentiate
    target_gap: float | None = per_member(None)  # when set, a multiplier on alpha is tuned
    alpha_lr: float = setting(1e-4, gt=0)  # of that multiplier
    online: ConservativeOnline | None = None


@dataclass(frozen=True, kw_only=True)
class CalQLSettings(CQLSettings):
    implementation = "stitchrl.agents.calql:CalQL"
    action_kinds = ("continuous",)
    action_kinds_with_pixels = ()


@dataclass(frozen=True, kw_only=True)
class COMBOSettings(CQLSettings):
    implementation = "stitchrl.agents.combo:COMBO"
    action_kinds = ("continuous",)
    action_kinds_with_pixels = ()
    rests_on_data = "learns a model from the dataset"

    model_steps: int | None = duration(None, ge=1)  # a fifth of the offline steps when unset
    model_hidden: tuple[int, ...] = widths((200, 200, 200, 200))
    model_networks: int = setting(7, ge=1, le=64)
    model_kept: int = setting(5, ge=1)
    real_share: float = setting(0.5, gt=0, le=1)  # of each batch
    rollout_length: int = setting(5, ge=1, le=100)
    rollout_starts: int = duration(50_000, ge=1, le=10**6)
    rollout_every: int = duration(1000, ge=1)
    rollout_rounds: int = setting(5, ge=1, le=100)  # that are kept
    termination: Literal["learned", "hopper", "walker2d"] = "learned"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model_kept > self.model_networks:
            raise ValueError("'model_kept' cannot be more than 'model_networks'")

    def observation_size(self) -> tuple[int, str] | None:
        size = {"hopper": 11, "walker2d": 17}.get(self.termination)
        return (size, f"termination: {self.termination}") if size else None

    def dynamics(self) -> DynamicsSettings:
        return DynamicsSettings(
            batch_size=self.batch_size,
            adam_epsilon=self.adam_epsilon,
            observation_scaling="none",  # it has its own
            steps=self.model_steps or -(-self.offline_steps // 5),
            hidden=self.model_hidden,
            networks=self.model_networks,
        )

    def preparations(self) -> dict[str, Settings]:
        return super().preparations() | {"dynamics": self.dynamics()}


@dataclass(frozen=True, kw_only=True)
class ATACSettings(SACSettings):
    implementation = "stitchrl.agents.atac:ATAC"
    rests_on_data = "starts by cloning the dataset's policy"

    beta: float = per_member(16.0, ge=0)  # of the Bellman error; a larger one is less cautious
    pessimism: Literal["relative", "absolute"] = "relative"  # absolute is ATAC0
    critic_lr: float = setting(5e-4, gt=0)
    temperature_lr: float = setting(5e-4, ge=0)
    actor_lr: float | None = setting(None, gt=0)  # type: ignore[assignment]
    warmup: int | None = duration(None, ge=0)  # updates of cloning; an eleventh when unset
    max_norm: float = setting(100.0, gt=0)  # of each of the critics' weight matrices

    def warmup_steps(self) -> int:
        return self.offline_steps // 11 if self.warmup is None else self.warmup

    def slow_lr(self) -> float:
        """The paper's 5e-7 for its million updates. A shorter run must travel as far."""
        updates = max(1, self.offline_steps - self.warmup_steps())
        return self.actor_lr or min(0.5 / updates, self.critic_lr / 10)
