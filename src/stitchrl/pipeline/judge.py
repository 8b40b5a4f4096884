"""One policy file against one dataset: `stitchrl evaluate --data`."""

from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from stitchrl.data.dataset import Dataset
from stitchrl.data.load import load_dataset
from stitchrl.data.options import DataOptions
from stitchrl.data.split import in_stretches
from stitchrl.errors import InputError, about
from stitchrl.evaluate.estimate import Estimator
from stitchrl.evaluate.settings import Estimation
from stitchrl.pipeline.choice import verdict
from stitchrl.policy import Policy
from stitchrl.progress import progress
from stitchrl.study.inherit import block
from stitchrl.training import cpu
from stitchrl.training.device import claim_device
from stitchrl.validation import names_of, validate


def _fitted_to(policy: Policy, dataset: Dataset) -> Dataset:
    for what, own, logged in (
        ("observations", policy.observation_space, dataset.observation_space),
        ("actions", policy.action_space, dataset.action_space),
    ):
        names = [[name.casefold() for name in each.names] for each in (own, logged)]
        if names[0] != names[1] and sorted(names[0]) == sorted(names[1]):
            raise InputError(
                f"the policy's {what} are in another order. Give it with "
                f"--set 'columns.{what}=[{', '.join(own.names)}]'."
            )
    own_shape, shape = (each.observation_space.input_shape for each in (policy, dataset))
    if own_shape != shape:
        raise InputError(f"its observations have shape {shape}, and the policy's {own_shape}.")
    own_actions, actions = policy.action_space, dataset.action_space
    if (own_actions.kind, own_actions.size) != (actions.kind, actions.size):
        raise InputError(f"its actions are {actions}, and the policy's {own_actions}.")
    if np.abs(own_actions.to_unit(dataset.actions)).max() > 3 and actions.kind == "continuous":
        raise InputError(f"its actions are {actions}, far beyond the policy's {own_actions}.")
    return in_stretches(replace(dataset, action_space=own_actions))


def judge(policy: Policy, data: str, options: dict[str, Any]) -> dict[str, Any]:
    """`options` are those of the data and of the estimate."""
    reading = {key: options.pop(key) for key in names_of(DataOptions) if key in options}
    if "snapshots" in options:
        raise InputError("'snapshots' is for a study. This is one policy.")
    if {".csv", ".tsv", ".parquet"} & set(Path(data.lower()).suffixes):
        spaces: Any = {"observations": policy.observation_space, "actions": policy.action_space}
        known = {role: list(dict.fromkeys(own.names)) for role, own in spaces.items() if own.names}
        reading["columns"] = known | dict(block(reading.get("columns"), ("columns",)))
    estimation = validate(Estimation, options, also=tuple(names_of(DataOptions)))
    space = policy.action_space
    actions: Any = {"choices": space.size} if space.kind == "discrete" else {"kind": space.kind}
    dataset = load_dataset(data, **{"actions": actions} | reading)
    with about(data), claim_device("auto") as device, cpu.threads(1):
        estimator = Estimator(_fitted_to(policy, dataset), estimation, device)
        with progress("estimating", estimation.steps, "steps") as report:
            logged, [estimate] = estimator.estimate([policy], report)
    value = fmean(estimate.values)
    return {
        "value": value,
        "kind": "estimate",
        "discount": estimation.discount,
        "logged_value": logged.value,
        "distance": estimate.distance,
        "outside": estimate.outside,
        "verdict": verdict(estimate.lowest, estimate.outside, asdict(logged)),
    }
