"""Registers our environments as soon as Gymnasium is imported, before or after stitchrl.

Importing it here would slow every command, and the engine must run on hosts without it.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

ROBOTS = ("HalfCheetah", "Hopper", "Walker2d", "Ant")


def _register(gymnasium: ModuleType) -> None:
    for robot in ROBOTS:
        gymnasium.register(
            f"stitchrl/{robot}-v2", f"stitchrl.envs.legacy:{robot}", max_episode_steps=1000
        )


class _RegisteringLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _register(module)


class _GymnasiumFinder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "gymnasium" else None
        if spec and spec.origin:
            spec.loader = _RegisteringLoader(name, spec.origin)
        return spec


def register_with_gymnasium() -> None:
    if "gymnasium" in sys.modules:
        _register(sys.modules["gymnasium"])
    else:
        sys.meta_path.insert(0, _GymnasiumFinder())
