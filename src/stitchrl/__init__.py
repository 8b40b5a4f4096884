"""Offline reinforcement learning from a study file to a report."""

import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stitchrl.envs.registration import register_with_gymnasium
from stitchrl.errors import InputError

if TYPE_CHECKING:
    from stitchrl.data.dataset import Dataset
    from stitchrl.data.load import load_dataset
    from stitchrl.pipeline.single import train
    from stitchrl.policy import load_policy

__version__ = "0.1.0"
__all__ = ["Dataset", "InputError", "load_dataset", "load_policy", "train"]

# A wheel holds the repository's workflow in `template`. A checkout uses its own.
_HERE = Path(__file__).parent
SNAKEFILE = str(
    (_HERE / "template" if (_HERE / "template").is_dir() else _HERE.parents[1]) / "Snakefile"
)

# Imported on first use: torch alone takes longer to import than most commands take to run.
_LAZY = {
    "Dataset": "data.dataset",
    "load_dataset": "data.load",
    "load_policy": "policy",
    "train": "pipeline.single",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'stitchrl' has no attribute '{name}'")
    return pkgutil.resolve_name(f"stitchrl.{_LAZY[name]}:{name}")


register_with_gymnasium()
