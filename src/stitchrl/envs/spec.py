"""An environment's name and options."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Env:
    id: str  # Gymnasium's, `module:Id` included
    options: dict[str, Any] = field(default_factory=dict)  # passed to `gymnasium.make`

    def __str__(self) -> str:
        options = ", ".join(f"{key}={value}" for key, value in self.options.items())
        return f"{self.id} ({options})" if options else self.id
