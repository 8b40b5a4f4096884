"""The settings of the agents that keep their policy near the data's."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from stitchrl.agents.settings.base import BehaviourSettings, Norm, Settings, widths
from stitchrl.agents.settings.baselines import SACSettings
from stitchrl.agents.settings.value import ActorCriticSettings, EitherKindSettings
from stitchrl.schema import duration, per_member, setting


@dataclass(frozen=True, kw_only=True)
class TD3Settings(ActorCriticSettings):
    target_noise: float = per_member(0.2, ge=0)
    target_noise_clip: float = setting(0.5, ge=0)
    actor_every: int = setting(2, ge=1, le=64)
    exploration_noise: float = per_member(0.1, ge=0)  # online only


@dataclass(frozen=True, kw_only=True)
class TD3BCSettings(TD3Settings):
    implementation = "stitchrl.agents.td3bc:TD3BC"

    alpha: float = per_member(2.5, ge=0)  # the weight of Q against imitation


@dataclass(frozen=True, kw_only=True)
class ReBRACSettings(TD3Settings):
    implementation = "stitchrl.agents.rebrac:ReBRAC"

    critic_norm: Norm | None = "after_relu"
    actor_beta: float = per_member(0.05, ge=0)
    critic_beta: float = per_member(0.01, ge=0)


@dataclass(frozen=True, kw_only=True)
class WeightedSettings(ActorCriticSettings):
    """For an actor that clones the data, weighted by advantage."""

    max_weight: float = per_member(100.0, gt=0)
    log_std: float = per_member(0.0, gt=-5, lt=2)  # at the start


@dataclass(frozen=True, kw_only=True)
class AWACSettings(WeightedSettings):
    implementation = "stitchrl.agents.awac:AWAC"

    temperature: float = per_member(0.3333, gt=0)  # λ, which divides the advantage


@dataclass(frozen=True, kw_only=True)
class IQLSettings(WeightedSettings):
    implementation = "stitchrl.agents.iql:IQL"

    expectile: float = per_member(0.7, gt=0, lt=1)
    beta: float = per_member(3.0, ge=0)  # multiplies the advantage
    log_std: float = per_member(-1.5, gt=-5, lt=2)
    cosine_decay: bool = True  # of the actor's rate, over the offline updates


@dataclass(frozen=True, kw_only=True)
class BehaviourModelSettings(ActorCriticSettings):
    rests_on_data = "stays near a model of the dataset's policy"
    entropy_bonus: ClassVar[bool] = False

    behaviour_steps: int | None = duration(None, ge=1)  # a fifth of the offline steps when unset
    behaviour_hidden: tuple[int, ...] | None = widths(None)
    behaviour_components: int = setting(1, ge=1, le=64)

    def behaviour(self) -> BehaviourSettings:
        return BehaviourSettings(
            **self.passed_on(),
            steps=self.behaviour_steps or -(-self.offline_steps // 5),
            hidden=self.behaviour_hidden or self.hidden,
            components=self.behaviour_components,
            entropy_bonus=self.entropy_bonus,
        )

    def preparations(self) -> dict[str, Settings]:
        return super().preparations() | {"behaviour": self.behaviour()}


@dataclass(frozen=True, kw_only=True)
class BRACSettings(BehaviourModelSettings):
    implementation = "stitchrl.agents.brac:BRAC"

    critic_lr: float = setting(1e-3, gt=0)
    penalty: Literal["policy", "value"] = "value"  # in the actor's loss alone, or in the target too
    alpha: float = per_member(1.0, ge=0)
    divergence_samples: int = setting(4, ge=1, le=1000)
    warmup: int | None = duration(None, ge=0)  # updates in which the actor ignores Q

    def warmup_steps(self) -> int:
        return self.offline_steps // 25 if self.warmup is None else self.warmup


@dataclass(frozen=True, kw_only=True)
class FisherBRCSettings(BehaviourModelSettings, SACSettings):
    implementation = "stitchrl.agents.fisher_brc:FisherBRC"
    entropy_bonus = True

    behaviour_components: int = setting(5, ge=1, le=64)
    gradient_penalty: float = per_member(0.1, ge=0)


@dataclass(frozen=True, kw_only=True)
class BCQSettings(EitherKindSettings):
    implementation = "stitchrl.agents.bcq:for_actions"
    discrete_only = ("threshold",)
    continuous_only = (
        "critic_norm",
        "vae_lr",
        "vae_hidden",
        "kl_weight",
        "max_perturbation",
        "minimum_weight",
        "target_candidates",
        "candidates",
    )

    critic_lr: float = setting(1e-3, gt=0)
    actor_lr: float = setting(1e-3, gt=0)
    vae_lr: float = setting(1e-3, gt=0)
    vae_hidden: tuple[int, ...] | None = widths(None)
    kl_weight: float = per_member(0.5, ge=0)
    max_perturbation: float = per_member(0.05, ge=0)
    minimum_weight: float = per_member(0.75, ge=0, le=1)  # of the lowest critic in the target
    target_candidates: int = setting(10, ge=1, le=1000)
    candidates: int = setting(100, ge=1, le=1000)  # when it acts
    exploration_noise: float = per_member(0.1, ge=0)  # online only
    # For discrete actions:
    threshold: float = per_member(0.3, ge=0, lt=1)  # of the likeliest action's probability
    logit_penalty: float = per_member(0.01, ge=0)
