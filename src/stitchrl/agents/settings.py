"""Every agent's settings. No torch here, so that a study is checked and planned quickly."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from stitchrl.schema import Section, setting


def per_member(default: float | None, **limits: float) -> Any:
    """A number in a loss. Runs that differ only in such numbers and in seed share a pack."""
    return field(default=default, metadata={"per_member": True, **limits})


@dataclass(frozen=True, kw_only=True)
class Online(Section):
    """Training by interaction, with one update for each environment step."""

    after: int = setting(0, ge=0)  # offline updates first; they count towards `steps`
    warmup: int = setting(1000, ge=1)  # environment steps before the first online update
    buffer_size: int = setting(1_000_000, ge=1)


@dataclass(frozen=True, kw_only=True)
class Settings(Section):
    # Raise an agent's version when its maths changes, and its stored runs are trained again.
    version: ClassVar[int] = 1
    implementation: ClassVar[str]
    action_kinds: ClassVar[tuple[str, ...]] = ("continuous",)
    takes_pixels: ClassVar[bool] = False

    steps: int = setting(100_000, ge=1)
    snapshot_every: int | None = setting(None, ge=1)  # a tenth of `steps` when unset
    batch_size: int = setting(256, ge=1, le=2**16)
    hidden: tuple[int, ...] = setting((256, 256), min_length=1, max_length=64)
    observation_scaling: Literal["standard", "none"] = "standard"
    observation_epsilon: float = setting(0.0, ge=0)  # added to each standard deviation
    precision: Literal["fp32", "bf16"] = "fp32"
    # Where a run is computed is no part of its identity.
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: int | None = setting(None, ge=1)

    def __post_init__(self) -> None:
        if not all(1 <= width <= 2**14 for width in self.hidden):
            raise ValueError(f"each width in 'hidden' must lie between 1 and {2**14}")


@dataclass(frozen=True, kw_only=True)
class RandomSettings(Settings):
    implementation = "stitchrl.agents.random:Random"
    action_kinds = ("continuous", "discrete")
    takes_pixels = True

    steps: int = setting(0, ge=0)


@dataclass(frozen=True, kw_only=True)
class BCSettings(Settings):
    implementation = "stitchrl.agents.bc:BC"
    action_kinds = ("continuous", "discrete")
    takes_pixels = True

    lr: float = setting(1e-3, gt=0)
    logit_penalty: float = per_member(0.5, ge=0)  # discrete actions only


@dataclass(frozen=True, kw_only=True)
class ActorCriticSettings(Settings):
    actor_lr: float = setting(3e-4, gt=0)
    critic_lr: float = setting(3e-4, gt=0)
    critics: int = setting(2, ge=1, le=64)
    discount: float = per_member(0.99, ge=0, le=1)
    tau: float = setting(0.005, gt=0, le=1)  # the network's weight in each target update
    reward_scale: float = per_member(1.0)  # training sees scale · reward + shift
    reward_shift: float = per_member(0.0)
    online: Online | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.online and self.online.after >= self.steps:
            raise ValueError("'online.after' must be less than 'steps', which counts both phases")


@dataclass(frozen=True, kw_only=True)
class SACSettings(ActorCriticSettings):
    implementation = "stitchrl.agents.sac:SAC"

    temperature: float = per_member(1.0, gt=0)  # at the start
    temperature_lr: float = setting(3e-4, ge=0)


@dataclass(frozen=True, kw_only=True)
class CQLSettings(SACSettings):
    implementation = "stitchrl.agents.cql:CQL"

    actor_lr: float = setting(1e-4, gt=0)
    temperature_lr: float = setting(1e-4, ge=0)
    alpha: float = per_member(5.0, ge=0)  # the penalty's weight, per critic
    action_samples: int = setting(10, ge=1, le=1000)  # from each of the three proposals
    target_gap: float | None = per_member(None)  # when set, a multiplier on alpha is tuned
    alpha_lr: float = setting(1e-4, gt=0)  # of that multiplier


@dataclass(frozen=True, kw_only=True)
class TD3BCSettings(ActorCriticSettings):
    implementation = "stitchrl.agents.td3bc:TD3BC"

    alpha: float = per_member(2.5, ge=0)  # the weight of Q against imitation
    target_noise: float = per_member(0.2, ge=0)
    target_noise_clip: float = setting(0.5, ge=0)
    actor_every: int = setting(2, ge=1, le=64)
    exploration_noise: float = per_member(0.1, ge=0)  # online only
