"""Environments that speak the datasets' language: the same spaces, order and frame stacks."""

import importlib
import warnings
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from stitchrl.envs.spec import Env
from stitchrl.errors import InputError, about, needs_extra, suggest
from stitchrl.files import derive_seed, import_from_working_folder
from stitchrl.spaces import (
    ActionSpace,
    ObservationSpace,
    channels_first,
    is_image,
    join_fields,
    named_fields,
)

# Environments that an optional package brings: the id's start, its module, and our extra.
EXTRAS = (("ALE/", "stitchrl.envs.atari", "atari"), ("AdroitHand", "gymnasium_robotics", "adroit"))
LONGEST_EPISODE = 100_000  # steps, for an environment that sets no limit of its own

# Reset seeds come from three separate ranges, so no score is earned on a start seen in training.
_RANGE = 2**29


def evaluation_seed(seed: int, episode: int) -> int:
    return (derive_seed(seed, "evaluation") + episode) % _RANGE


def training_seed(seed: int, episode: int) -> int:
    return _RANGE + (derive_seed(seed, "training") + episode) % _RANGE


def collection_seed(seed: int, episode: int) -> int:
    return 2 * _RANGE + (derive_seed(seed, "collection") + episode) % _RANGE


def make(env: Env) -> gymnasium.Env:
    if ":" in env.id:
        import_from_working_folder()
    for start, module, extra in EXTRAS:
        if env.id.startswith(start):
            with about(env.id), needs_extra(extra):
                importlib.import_module(module)
    try:
        with warnings.catch_warnings():
            # Data belongs to the version that recorded it, however old that is.
            warnings.filterwarnings("ignore", ".*is out of date")
            if env.is_atari:
                return importlib.import_module("stitchrl.envs.atari").make(env.id, **env.options)
            return gymnasium.make(env.id, disable_env_checker=True, **env.options)
    except gymnasium.error.UnregisteredEnv as error:
        hint = suggest(env.id, gymnasium.registry)
        raise InputError(f"unknown environment '{env.id}'. {hint}") from error
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, AssertionError) as error:
        raise InputError(
            f"the environment {env} cannot be built: {error}. Check 'env' and 'env_options'."
        ) from error


def action_space_of(space: gymnasium.Space) -> ActionSpace:
    if isinstance(space, spaces.Discrete) and space.start == 0:
        return ActionSpace("discrete", int(space.n))
    if isinstance(space, spaces.Box):
        low, high = (tuple(bound.ravel().tolist()) for bound in (space.low, space.high))
        return ActionSpace("continuous", len(low), low, high)
    raise InputError(f"actions of {space} are not supported: use a Box, or a Discrete from 0")


class Simulator:
    """One environment. Given a dataset's or a policy's space, it presents observations that way."""

    def __init__(self, env: Env, expected: ObservationSpace | None = None) -> None:
        self.spec = env
        self.env = make(env)
        self.step_limit = self.env.spec.max_episode_steps if self.env.spec else None
        if not self.step_limit:
            self.env = gymnasium.wrappers.TimeLimit(self.env, LONGEST_EPISODE)
        self.action_space = action_space_of(self.env.action_space)
        self._action_shape = self.env.action_space.shape or ()

        example = self.env.observation_space.sample()
        structured = isinstance(example, dict | tuple)
        self._keys = tuple(sorted(named_fields(example))) if structured else ()
        if structured and expected and expected.keys:
            self._keys = expected.keys
        self._pixels = not structured and is_image(np.shape(example), np.asarray(example).dtype)
        stack = expected.stack if expected else 4 if env.is_atari else 1
        shape = self._convert(example).shape
        self.observation_space = ObservationSpace(shape, self._pixels, stack, self._keys)
        if expected:
            self._check_observations(expected)

    def _check_observations(self, expected: ObservationSpace) -> None:
        own = self.observation_space
        if (own.input_shape, own.pixels) != (expected.input_shape, expected.pixels):
            raise InputError(
                f"{self.spec.id} gives observations of shape {own.shape}, not {expected.shape}. "
                "Name the environment that the data came from."
            )
        self.observation_space = replace(own, shape=expected.shape)

    def check_actions(self, expected: ActionSpace) -> None:
        if (self.action_space.kind, self.action_space.size) != (expected.kind, expected.size):
            raise InputError(
                f"the actions of {self.spec.id} are {self.action_space}, not {expected}. "
                "Name the environment that the data came from."
            )

    def require_bounded_actions(self) -> None:
        if not np.isfinite(self.action_space.low + self.action_space.high).all():
            raise InputError(
                f"the actions of {self.spec.id} are unbounded, and there is no data to take a "
                "range from. Give the environment's action space finite bounds."
            )

    def try_a_step(self) -> None:
        """Some wrong options show only in play, which would otherwise come after the training."""
        try:
            self.reset(None)  # a seed would make Atari load its game again
            self.step(np.asarray(self.env.action_space.sample()))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{self.spec} fails on its first step: {error}. Check 'env_options'."
            ) from error

    def obeys_seed(self) -> bool:
        return np.array_equal(self.reset(0), self.reset(0))

    def split_fields(self, vectors: np.ndarray) -> dict[str, np.ndarray]:
        """A batch of flattened dict observations, by field again."""
        example = named_fields(self.env.observation_space.sample())
        edges = np.cumsum([np.size(example[key]) for key in self._keys])
        return dict(zip(self._keys, np.split(vectors, edges[:-1], axis=1), strict=True))

    def _convert(self, observation: Any) -> np.ndarray:
        if self._keys:
            return join_fields(named_fields(observation), self._keys, leading=0)
        if self._pixels:
            return channels_first(np.array(observation)[None])[0]
        return np.array(observation, dtype=np.float32, ndmin=1)

    def reset(self, seed: int | None) -> np.ndarray:
        self.latest = self._convert(self.env.reset(seed=seed)[0])
        self._stacked = np.zeros_like(np.concatenate([self.latest] * self.observation_space.stack))
        return self._push()

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool]:
        shaped = action.reshape(self._action_shape) if self._action_shape else action.item()
        observation, reward, terminated, truncated, _ = self.env.step(shaped)
        self.latest = self._convert(observation)
        return self._push(), float(reward), bool(terminated), bool(truncated)

    def _push(self) -> np.ndarray:
        if self.observation_space.stack == 1:
            return self.latest
        self._stacked = np.concatenate([self._stacked[len(self.latest) :], self.latest])
        return self._stacked
