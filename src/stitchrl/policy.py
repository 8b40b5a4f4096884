"""A trained policy: raw observations in, actions in the data's units out."""

import math
import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import torch
from torch import Tensor

from stitchrl.errors import InputError, about
from stitchrl.nets.policy import Architecture, PolicyNetwork
from stitchrl.spaces import ActionSpace, ObservationSpace, channels_first, join_fields, named_fields
from stitchrl.training import tensors

# Others' squashed Gaussian actors: the names of two hidden layers, the mean and the log std.
D4RL_LAYERS = [f"metadata/policy/{name}/" for name in ("fc0", "fc1", "last_fc", "last_fc_log_std")]
SB3_LAYERS = ["latent_pi.0.", "latent_pi.2.", "mu.", "log_std."]


class Policy:
    """Call it with one observation or a batch. Several can be stacked and played at once."""

    def __init__(self, architecture: Architecture, state: Mapping[str, Tensor]) -> None:
        self.architecture = architecture
        self.observation_space = architecture.observations
        self.action_space = architecture.actions
        self.members = len(state["mean"])
        generators, mean_image = [torch.Generator()] * self.members, state["mean"].shape[-1] > 1
        self.network = PolicyNetwork.of(generators, architecture, mean_image=mean_image)
        self.network.load_state_dict(state)
        self._random = [np.random.default_rng()]

    @classmethod
    def stack(cls, policies: Sequence["Policy"]) -> "Policy":
        states = [policy.network.state_dict() for policy in policies]
        return cls(policies[0].architecture, tensors.stack_states(states))

    @classmethod
    def uniform(cls, observations: ObservationSpace, actions: ActionSpace) -> "Policy":
        architecture = Architecture(observations, actions, "uniform", ())
        return cls(architecture, PolicyNetwork([torch.Generator()], architecture).state_dict())

    def __call__(self, observation: Any) -> np.ndarray:
        space = self.observation_space
        if hasattr(observation, "keys") and (space.keys or space.names):  # pandas rows too
            observation = self._flatten(named_fields(dict(observation.items())))
        elif space.keys and isinstance(observation, tuple):
            observation = self._flatten(named_fields(observation))
        array = np.asarray(observation)
        shapes = [space.input_shape] if space.pixels else [space.shape, space.input_shape]
        single = array.shape in shapes or (space.pixels and array.ndim <= 3)
        batch = array[None] if single else array
        if space.pixels and batch.ndim in (3, 4) and batch.shape[1:] not in shapes:
            batch = channels_first(batch)
        if batch.shape[1:] not in shapes:
            raise InputError(
                f"the policy takes an observation of shape {shapes[0]} or a batch of them, "
                f"not {array.shape}."
            )
        actions = self.act(batch[None], self._random * len(batch))[0]
        return actions[0] if single else actions

    def _flatten(self, fields: dict[str, Any]) -> np.ndarray:
        space = self.observation_space
        keys = space.keys or tuple(dict.fromkeys(space.names))
        shapes = [np.shape(fields.get(key, ())) for key in keys]
        # A field is a vector and a column is a number, so one axis more means a batch.
        batched = all(len(shape) > bool(space.keys) and shape[0] == 1 for shape in shapes)
        single = sum(map(math.prod, shapes)) == space.shape[0] and not batched
        return join_fields(fields, keys, leading=0 if single else 1)

    @torch.inference_mode()
    def act(
        self, observations: np.ndarray, random: Sequence[np.random.Generator], sample: bool = False
    ) -> np.ndarray:
        """Actions for (members, batch, ...) observations. Each row has its own generator."""
        space, rows = self.action_space, observations.shape[:2]
        if self.architecture.head == "uniform":
            if space.kind == "discrete":
                return np.array([each.integers(space.size) for each in random]).reshape(rows)
            unit = np.array([each.uniform(-1, 1, space.size) for each in random])
            return space.from_unit(unit.reshape(*rows, -1))

        inputs = torch.from_numpy(np.array(observations, dtype=np.float32, order="C"))
        scaled = self.network.scale(inputs.view(*rows, *self.observation_space.input_shape))
        if sample and self.architecture.head == "gaussian":
            noise = np.array([each.standard_normal(space.size, np.float32) for each in random])
            actions = self.network.sample(scaled, torch.from_numpy(noise).view(*rows, -1))[0]
        else:
            actions = self.network.best(scaled)
        return space.from_unit(actions.numpy())


def _from_layers(arrays: Any, layers: Sequence[str]) -> Policy:
    if not all(f"{layer}weight" in arrays for layer in layers):
        raise InputError("it holds no policy. Of D4RL's files, only medium and expert ones do.")
    state = {}
    for part in ("weight", "bias"):
        *hidden, mean, log_std = (np.array(arrays[layer + part], np.float32) for layer in layers)
        for index, array in enumerate([*hidden, np.concatenate([mean, log_std])]):
            state[f"net.layers.{index}.{part}"] = torch.from_numpy(np.atleast_2d(array)[None])
    inputs, size = state["net.layers.0.weight"].shape[2], len(mean)
    architecture = Architecture(
        ObservationSpace((inputs,)),
        ActionSpace("continuous", size, (-1.0,) * size, (1.0,) * size),
        "gaussian",
        tuple(map(len, hidden)),
    )
    scaling = {"mean": torch.zeros(1, 1, inputs), "std": torch.ones(1, 1, inputs)}
    return Policy(architecture, state | scaling)


def _read(path: Path) -> Policy:
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"\x89HDF":
        import h5py

        with h5py.File(path, "r") as stored:
            return _from_layers(stored, D4RL_LAYERS)
    if start == b"PK\x03\x04" and path.suffix == ".npz":
        with np.load(path, allow_pickle=False) as stored:
            return _from_layers(stored, SB3_LAYERS)
    state, record = tensors.load(path)
    fields = record["architecture"]
    architecture = Architecture(
        ObservationSpace.from_json(fields["observations"]),
        ActionSpace.from_json(fields["actions"]),
        fields["head"],
        tuple(fields["hidden"]),
        fields.get("details", {}),
    )
    return Policy(architecture, state)


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Load a stitchrl policy, the behaviour policy in a D4RL file, or an SB3 SAC actor as NPZ."""
    with about(path):
        try:
            return _read(Path(path))
        except OSError as error:
            raise InputError(f"it cannot be read ({error.strerror or error}).") from None
        except (safetensors.SafetensorError, zipfile.BadZipFile, KeyError, RuntimeError):
            raise InputError(
                "it is not a policy. Give a policy.safetensors from stitchrl."
            ) from None
