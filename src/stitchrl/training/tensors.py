"""Tensor files. They are safetensors with one JSON record, so nothing is ever unpickled."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from stitchrl.files import check_format, write_bytes

FORMAT = 1


def save(path: Path, tensors: Mapping[str, Tensor], **record: Any) -> None:
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {"stitchrl": json.dumps({"format": FORMAT, **record})}
    write_bytes(path, safetensors.torch.save(on_host, metadata))


def load(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with safetensors.safe_open(path, "pt") as file:
        record = json.loads((file.metadata() or {})["stitchrl"])
        check_format(record, FORMAT, path)
        return {name: file.get_tensor(name) for name in file.keys()}, record  # noqa: SIM118


def member_state(state: Mapping[str, Tensor], member: int, members: int) -> dict[str, Tensor]:
    """One member's slice of every tensor, cloned so that it does not drag the stack along."""
    return {name: t.chunk(members)[member].clone() for name, t in state.items()}


def stack_states(states: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    return {name: torch.cat([state[name] for state in states]) for name in states[0]}
