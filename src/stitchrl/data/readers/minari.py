"""Minari datasets, through the minari package."""

from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import h5py
import numpy as np

from stitchrl.data.log import Log, Observations
from stitchrl.data.options import Actions
from stitchrl.data.readers.hdf5 import array_names, check_array_sizes
from stitchrl.data.readers.joining import join, join_observations, on_last_rows
from stitchrl.envs.simulator import action_space_of
from stitchrl.errors import InputError, needs_extra
from stitchrl.limits import check_declared_size
from stitchrl.spaces import named_fields


def import_minari() -> ModuleType:
    with needs_extra("minari"):
        import minari

    return minari


def read_minari(folder: Path, exclude: Sequence[str]) -> Log:
    storage_class = import_minari().dataset.minari_storage.MinariStorage
    if (path := folder / "main_data.hdf5").exists():
        with h5py.File(path, "r") as file:
            check_array_sizes(file, array_names(file))
    try:
        if not {"observation_space", "action_space"} <= set(
            storage_class.read_raw_metadata(folder)
        ):
            # Minari would find them by importing whatever code the file's `env_spec` names.
            raise InputError("metadata.json lacks 'observation_space' or 'action_space'. Add them.")
        storage = storage_class.read(folder)
        check_declared_size(8 * max(storage.total_episodes, storage.total_steps))
        episodes = list(storage.get_episodes(range(storage.total_episodes)))
    except InputError:
        raise
    except (KeyError, ValueError, AssertionError) as error:
        raise InputError(f"Minari cannot read it ({error!r}). Download it again.") from None

    space = action_space_of(storage.action_space)
    observations = [
        {key: np.asarray(values) for key, values in named_fields(each["observations"]).items()}
        for each in episodes
    ]
    steps = [len(each["rewards"]) for each in episodes]
    for episode, (fields, length) in enumerate(zip(observations, steps, strict=True)):
        for values in fields.values():
            if (
                not length
                or len(values) != length + 1
                or len(episodes[episode]["actions"]) != length
            ):
                raise InputError(
                    f"episode {episode} has {length} steps and {len(values)} observations, but "
                    "needs one more observation than steps: the final one. Mend or remove it."
                )

    def rows(key: str) -> np.ndarray:
        return join([np.asarray(each[key]) for each in episodes], key)

    def observed(part: slice) -> Observations:
        parts = [{key: values[part] for key, values in each.items()} for each in observations]
        return join_observations(parts, exclude)

    actions = rows("actions")
    finished = [each["terminations"][-1] or each["truncations"][-1] for each in episodes]
    return Log(
        observed(slice(-1)),
        actions,
        rows("rewards"),
        terminals=rows("terminations"),
        timeouts=on_last_rows(steps, finished),
        cuts=on_last_rows(steps, np.logical_not(finished)),
        terminals_end_episodes=False,
        final_observations=observed(slice(-1, None)),
        declared_actions=Actions.of(space),
    )
