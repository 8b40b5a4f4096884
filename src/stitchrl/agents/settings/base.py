"""The settings that every agent has, and those of the phases that prepare for one."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from stitchrl.augment.settings import Augment
from stitchrl.schema import Section, duration, setting
from stitchrl.ssl.settings import SelfSupervision

Norm = Literal["before_relu", "after_relu"]  # the place of LayerNorm in a hidden layer
WIDEST = 2**14


def widths(default: tuple[int, ...] | None) -> Any:
    """Of hidden layers. The setting's name ends in `hidden`."""
    return setting(default, min_length=1, max_length=64)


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
    hidden: tuple[int, ...] = widths((256, 256))
    observation_scaling: Literal["standard", "mean_image", "none"] = "standard"
    observation_epsilon: float = setting(0.0, ge=0)  # added to each standard deviation
    precision: Literal["fp32", "bf16"] = "fp32"
    compile: Literal[True] | None = None  # fuse the update with torch.compile
    adam_epsilon: float | None = setting(None, gt=0)  # 1e-8 when unset
    augment: Augment | None = None
    ssl: SelfSupervision | None = None
    # Where a run is computed is no part of its identity.
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: int | None = setting(None, ge=1)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("hidden") and not all(1 <= width <= WIDEST for width in value or ()):
                raise ValueError(f"each width in '{name}' must lie between 1 and {WIDEST}")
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

    def observation_size(self) -> tuple[int, str] | None:
        """If a setting is for one task's observations: their size, and that setting."""
        return None

    def preparations(self) -> dict[str, "Settings"]:
        """The phases before the agent's own. Each holds only what decides it, to be shared."""
        if not (self.ssl and self.ssl.pretrain_steps):
            return {}
        pretraining = PretrainingSettings(
            **self.passed_on(),
            hidden=self.hidden,
            steps=self.ssl.pretrain_steps,
            augment=self.augment
            and replace(self.augment, k_aug=1, no_c_aug=False, critic_only=False),
            ssl=replace(self.ssl, kind="spr", pretrain_steps=None, pretrained_lr_divisor=None),
            lr=getattr(self, "critic_lr", None) or getattr(self, "lr"),  # noqa: B009
            critics=getattr(self, "critics", None),
            critic_norm=getattr(self, "critic_norm", None),
        )
        return {"sgi": pretraining}

    def passed_on(self) -> dict[str, Any]:
        names = ("batch_size", "observation_scaling", "observation_epsilon", "precision")
        return {name: getattr(self, name) for name in (*names, "adam_epsilon")}


@dataclass(frozen=True, kw_only=True)
class PretrainingSettings(Settings):
    implementation = "stitchrl.ssl.sgi:Pretraining"
    has_policy = False

    lr: float = 3e-4
    critics: int | None = None  # where the encoder is that of critics
    critic_norm: Norm | None = None


@dataclass(frozen=True, kw_only=True)
class BehaviourSettings(Settings):
    implementation = "stitchrl.models.behaviour:BehaviourFit"
    has_policy = False

    components: int = 1
    entropy_bonus: bool = False


@dataclass(frozen=True, kw_only=True)
class DynamicsSettings(Settings):
    implementation = "stitchrl.models.dynamics:DynamicsFit"
    has_policy = False

    networks: int = 7
