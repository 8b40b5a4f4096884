"""Every agent's settings. No torch here, so that a study is checked and planned quickly."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from stitchrl.augment.settings import Augment
from stitchrl.schema import Section, duration, per_member, setting
from stitchrl.ssl.settings import SelfSupervision


@dataclass(frozen=True, kw_only=True)
class Exploration(Section):
    """The chance of a random discrete action, which moves linearly from `start` to `end`."""

    start: float = setting(1.0, ge=0, le=1)
    end: float = setting(0.01, ge=0, le=1)
    steps: int | None = duration(None, ge=1)  # a tenth of the online steps when unset

    def at(self, step: int, online_steps: int) -> float:
        progress = min(1, step / (self.steps or online_steps / 10))
        return self.start + progress * (self.end - self.start)


@dataclass(frozen=True, kw_only=True)
class Online(Section):
    """Training by interaction."""

    after: int = duration(0, ge=0)  # offline updates first; they count towards `steps`
    warmup: int = duration(1000, ge=1)  # environment steps before the first online update
    buffer_size: int = setting(1_000_000, ge=1)
    update_every: int | None = setting(None, ge=1)  # environment steps; 1 when unset
    epsilon: Exploration | None = None


@dataclass(frozen=True, kw_only=True)
class ConservativeOnline(Online):
    """What becomes of CQL's penalty after the switch. Unset, it stays as it was."""

    alpha: float | None = setting(None, ge=0)
    alpha_decay: float | None = setting(None, ge=0, le=1)  # a factor; 0 ends the penalty
    alpha_decay_every: int | None = duration(None, ge=1)
    target_gap: float | None = per_member(None)

    def __post_init__(self) -> None:
        if (self.alpha_decay is None) != (self.alpha_decay_every is None):
            raise ValueError("give 'alpha_decay' and 'alpha_decay_every' together")

    def decay_at(self, step: int) -> float:
        if self.alpha_decay is None or self.alpha_decay_every is None:
            return 1.0
        return self.alpha_decay ** ((step - self.after) // self.alpha_decay_every)


@dataclass(frozen=True, kw_only=True)
class Settings(Section):
    # Raise an agent's version when its maths changes, and its stored runs are trained again.
    version: ClassVar[int] = 1
    implementation: ClassVar[str]
    has_policy: ClassVar[bool] = True
    action_kinds: ClassVar[tuple[str, ...]] = ("continuous",)
    action_kinds_with_pixels: ClassVar[tuple[str, ...]] = ()
    augment_options: ClassVar[tuple[str, ...]] = ()  # of those that need a part of the agent

    steps: int = duration(100_000, ge=1)
    snapshot_every: int | None = setting(None, ge=1)  # a tenth of `steps` when unset
    batch_size: int = setting(256, ge=1, le=2**16)
    hidden: tuple[int, ...] = setting((256, 256), min_length=1, max_length=64)
    observation_scaling: Literal["standard", "mean_image", "none"] = "standard"
    observation_epsilon: float = setting(0.0, ge=0)  # added to each standard deviation
    precision: Literal["fp32", "bf16"] = "fp32"
    adam_epsilon: float | None = setting(None, gt=0)  # 1e-8 when unset
    augment: Augment | None = None
    ssl: SelfSupervision | None = None
    # Where a run is computed is no part of its identity.
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: int | None = setting(None, ge=1)

    def __post_init__(self) -> None:
        if not all(1 <= width <= 2**14 for width in self.hidden):
            raise ValueError(f"each width in 'hidden' must lie between 1 and {2**14}")
        parts = {"k_aug": "TD target", "no_c_aug": "penalty", "critic_only": "actor"}
        for name, part in parts.items():
            given = self.augment and getattr(self.augment, name) != getattr(Augment, name)
            if given and name not in self.augment_options:
                raise ValueError(f"'augment.{name}' has no meaning: this agent has no {part}")
        if self.ssl:
            if self.batch_size < 2:
                raise ValueError("'ssl' needs a 'batch_size' of at least 2")
            object.__setattr__(self, "ssl", self.ssl.resolved(bool(self.augment), self.steps))

    @classmethod
    def takes(cls, actions: str, pixels: bool) -> bool:
        return actions in (cls.action_kinds_with_pixels if pixels else cls.action_kinds)

    def misfit(self, actions: str, pixels: bool) -> str | None:
        """Why a setting has no meaning on a task that the agent takes, if one has none."""
        return self.augment.misfit(pixels) if self.augment else None

    def pretraining(self) -> "PretrainingSettings | None":
        """SGI's first phase. It holds only what decides it, so that many runs can share one."""
        if not (self.ssl and self.ssl.pretrain_steps):
            return None
        shared = ("batch_size", "hidden", "observation_scaling", "observation_epsilon", "precision")
        return PretrainingSettings(
            **{name: getattr(self, name) for name in (*shared, "adam_epsilon")},
            steps=self.ssl.pretrain_steps,
            augment=self.augment
            and replace(self.augment, k_aug=1, no_c_aug=False, critic_only=False),
            ssl=replace(self.ssl, kind="spr", pretrain_steps=None, pretrained_lr_divisor=None),
            lr=getattr(self, "critic_lr", None) or getattr(self, "lr"),  # noqa: B009
            critics=getattr(self, "critics", None),
        )


@dataclass(frozen=True, kw_only=True)
class PretrainingSettings(Settings):
    implementation = "stitchrl.ssl.sgi:Pretraining"
    has_policy = False

    lr: float = 3e-4
    critics: int | None = None  # where the encoder is that of critics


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
class ValueSettings(Settings):
    augment_options: ClassVar[tuple[str, ...]] = ("k_aug",)

    critic_lr: float = setting(3e-4, gt=0)
    discount: float = per_member(0.99, ge=0, le=1)
    tau: float = setting(0.005, gt=0, le=1)  # the network's weight in each target update
    reward_clip: float | None = setting(None, gt=0)
    reward_scale: float = per_member(1.0)  # training sees scale · clip(reward) + shift
    reward_shift: float = per_member(0.0)
    online: Online | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.online and self.online.after >= self.steps:
            raise ValueError("'online.after' must be less than 'steps', which counts both phases")

    def misfit(self, actions: str, pixels: bool) -> str | None:
        if actions == "continuous" and self.online and self.online.epsilon:
            return (
                "'online.epsilon' is for discrete actions. On continuous ones sac and cql explore "
                "by sampling their policy, and td3bc by 'exploration_noise'"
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
class DQNSettings(QNetworkSettings):
    implementation = "stitchrl.agents.dqn:DQN"
    action_kinds = action_kinds_with_pixels = ("discrete",)

    double: bool = False

    def double_q(self) -> bool:
        return self.double


@dataclass(frozen=True, kw_only=True)
class ActorCriticSettings(ValueSettings):
    augment_options: ClassVar[tuple[str, ...]] = ("k_aug", "critic_only")

    actor_lr: float = setting(3e-4, gt=0)
    critics: int = setting(2, ge=1, le=64)


@dataclass(frozen=True, kw_only=True)
class SACSettings(ActorCriticSettings):
    implementation = "stitchrl.agents.sac:SAC"

    temperature: float = per_member(1.0, gt=0)  # at the start
    temperature_lr: float = setting(3e-4, ge=0)


@dataclass(frozen=True, kw_only=True)
class CQLSettings(SACSettings, QNetworkSettings):
    implementation = "stitchrl.agents.cql:for_actions"
    action_kinds = ("continuous", "discrete")
    action_kinds_with_pixels = ("discrete",)
    augment_options = ("k_aug", "no_c_aug", "critic_only")

    actor_lr: float = setting(1e-4, gt=0)
    temperature_lr: float = setting(1e-4, ge=0)
    alpha: float = per_member(5.0, ge=0)  # the penalty's weight, per critic
    action_samples: int = setting(10, ge=1, le=1000)  # from each of the three proposals
    target_gap: float | None = per_member(None)  # when set, a multiplier on alpha is tuned
    alpha_lr: float = setting(1e-4, gt=0)  # of that multiplier
    online: ConservativeOnline | None = None

    def misfit(self, actions: str, pixels: bool) -> str | None:
        spares_actor = self.augment and self.augment.critic_only
        if actions == "discrete" and (spares_actor or self.critics > CQLSettings.critics):
            return "it has one Q network here, so 'critics' and 'critic_only' do not apply"
        return super().misfit(actions, pixels)


@dataclass(frozen=True, kw_only=True)
class TD3BCSettings(ActorCriticSettings):
    implementation = "stitchrl.agents.td3bc:TD3BC"

    alpha: float = per_member(2.5, ge=0)  # the weight of Q against imitation
    target_noise: float = per_member(0.2, ge=0)
    target_noise_clip: float = setting(0.5, ge=0)
    actor_every: int = setting(2, ge=1, le=64)
    exploration_noise: float = per_member(0.1, ge=0)  # online only
