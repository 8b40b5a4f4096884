"""An environment's name and options."""

from dataclasses import dataclass, field
from typing import Any

# Dopamine's protocol, which made the DQN Replay data. It is recorded in full with every score.
ATARI_OPTIONS = {
    "sticky_actions": True,
    "noop_max": 0,
    "frame_skip": 4,
    "terminal_on_life_loss": False,
    "max_episode_steps": 27_000,
}


@dataclass(frozen=True)
class Env:
    id: str  # Gymnasium's, `module:Id` included
    options: dict[str, Any] = field(default_factory=dict)  # passed to `gymnasium.make`

    def __post_init__(self) -> None:
        if self.is_atari:
            object.__setattr__(self, "options", ATARI_OPTIONS | self.options)

    @property
    def is_atari(self) -> bool:
        return self.id.startswith("ALE/")

    def __str__(self) -> str:
        options = ", ".join(f"{key}={value}" for key, value in self.options.items())
        return f"{self.id} ({options})" if options else self.id
