"""A policy as an ONNX file: raw observations in, actions in the data's units out."""

import json
import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from stitchrl.errors import InputError
from stitchrl.files import write_bytes
from stitchrl.policy import Policy

OPSET = 18


class _Deployed(nn.Module):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.network, self.inputs = policy.network, policy.observation_space.input_shape
        self.continuous = (space := policy.action_space).kind == "continuous"
        self.centre, self.radius = (
            torch.tensor(each).float() for each in (space.centre, space.radius)
        )

    def forward(self, observations: Tensor) -> Tensor:
        scaled = self.network.scale(observations.reshape(1, -1, *self.inputs))
        actions = self.network.best(scaled)[0]
        return self.centre + self.radius * actions if self.continuous else actions


def export_onnx(policy: Policy, path: Path) -> None:
    if reason := policy.network.why_not_exportable():
        raise InputError(f"it cannot be exported: {reason}.")
    space = policy.observation_space
    example = torch.zeros(2, *(space.input_shape if space.pixels else space.shape))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it notes that torchvision is absent
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            _Deployed(policy).eval(),
            (example,),
            input_names=["observation"],
            output_names=["action"],
            dynamic_shapes=({0: "batch"},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    model = program.model_proto
    for node in model.graph.node:  # stack traces, which name folders of this machine
        del node.metadata_props[:]
    fields = {"observation": space.keys or space.names, "action": policy.action_space.names}
    for name, own in fields.items():
        model.metadata_props.add(key=f"{name}_fields", value=json.dumps(own))
    write_bytes(path, model.SerializeToString())
