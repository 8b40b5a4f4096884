"""The settings that the agents that learn values share."""

from dataclasses import dataclass
from typing import Any, ClassVar

from stitchrl.agents.settings.base import Norm, Settings
from stitchrl.agents.settings.online import Online
from stitchrl.schema import duration, per_member, setting


@dataclass(frozen=True, kw_only=True)
class RewardSettings(Settings):
    discount: float = per_member(0.99, ge=0, le=1)
    reward_clip: float | None = setting(None, gt=0)
    reward_scale: float = per_member(1.0)  # training sees scale · clip(reward) + shift
    reward_shift: float = per_member(0.0)
    return_range: float | None = setting(None, gt=0)  # from the worst episode to the best

    def seen(self, rewards: Any) -> Any:
        """An array of rewards as training sees them, but for `return_range`."""
        limit = self.reward_clip
        return (
            self.reward_scale * (rewards.clip(-limit, limit) if limit else rewards)
            + self.reward_shift
        )


@dataclass(frozen=True, kw_only=True)
class ValueSettings(RewardSettings):
    augment_options: ClassVar[tuple[str, ...]] = ("k_aug",)
    rests_on_data: ClassVar[str | None] = None  # why it cannot start online, if it cannot

    critic_lr: float = setting(3e-4, gt=0)
    tau: float = setting(0.005, gt=0, le=1)  # the network's weight in each target update
    online: Online | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.online and self.online.after >= self.steps:
            raise ValueError("'online.after' must be less than 'steps', which counts both phases")
        if self.online and not self.online.after and self.rests_on_data:
            raise ValueError(
                f"this agent {self.rests_on_data}, so it cannot start online. Give 'online.after'"
            )
        if (getattr(self, "warmup", None) or -1) >= self.offline_steps:
            raise ValueError("'warmup' must be less than the offline steps, which count it")

    @property
    def offline_steps(self) -> int:
        return self.online.after if self.online else self.steps

    def misfit(self, actions: str, pixels: bool) -> str | None:
        if actions == "continuous" and self.online and self.online.epsilon:
            return (
                "'online.epsilon' is for discrete actions. On continuous ones an agent explores "
                "by sampling its policy, or by 'exploration_noise'"
            )
        return super().misfit(actions, pixels)


@dataclass(frozen=True, kw_only=True)
class QNetworkSettings(ValueSettings):
    """For discrete actions."""

    quantiles: int | None = setting(None, ge=1, le=1000)
    target_every: int | None = duration(None, ge=1)  # updates between copies, in place of `tau`

    def double_q(self) -> bool:
        return True

    def misfit(self, actions: str, pixels: bool) -> str | None:
        if actions == "continuous" and (self.quantiles or self.target_every):
            return "'quantiles' and 'target_every' are for discrete actions"
        return super().misfit(actions, pixels)


@dataclass(frozen=True, kw_only=True)
class ActorCriticSettings(ValueSettings):
    augment_options: ClassVar[tuple[str, ...]] = ("k_aug", "critic_only")

    actor_lr: float = setting(3e-4, gt=0)
    critics: int = setting(2, ge=1, le=64)
    critic_norm: Norm | None = None


@dataclass(frozen=True, kw_only=True)
class EitherKindSettings(ActorCriticSettings, QNetworkSettings):
    """An actor and critics on continuous actions, and one Q network on discrete ones."""

    action_kinds: ClassVar[tuple[str, ...]] = ("continuous", "discrete")
    action_kinds_with_pixels: ClassVar[tuple[str, ...]] = ("discrete",)

    continuous_only: ClassVar[tuple[str, ...]]  # settings
    discrete_only: ClassVar[tuple[str, ...]] = ()

    def misfit(self, actions: str, pixels: bool) -> str | None:
        spares_actor = self.augment and self.augment.critic_only
        if actions == "discrete" and (spares_actor or self.critics > ActorCriticSettings.critics):
            return "it has one Q network here, so 'critics' and 'critic_only' do not apply"
        other = "continuous" if actions == "discrete" else "discrete"
        for name in getattr(self, f"{other}_only"):
            if getattr(self, name) != getattr(type(self), name):
                return f"'{name}' is for {other} actions"
        return super().misfit(actions, pixels)
