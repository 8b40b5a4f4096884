"""Playing episodes side by side, so that one pass of the networks serves them all."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from stitchrl.envs.simulator import Simulator, evaluation_seed
from stitchrl.envs.spec import Env
from stitchrl.errors import InputError
from stitchrl.evaluate.settings import Evaluation, check_evaluation
from stitchrl.files import derive_seed
from stitchrl.policy import Policy
from stitchrl.spaces import ActionSpace, ObservationSpace

SIDE_BY_SIDE = 20  # simulators. More, with their policies, no longer fit in a CPU's cache


class Actor(Protocol):
    """A `Policy`, or a script that acts like one."""

    members: int
    observation_space: ObservationSpace
    action_space: ActionSpace

    def act(
        self, observations: np.ndarray, random: Sequence[np.random.Generator], sample: bool
    ) -> np.ndarray: ...


class Step(NamedTuple):
    slot: int
    frame: np.ndarray  # the observation acted on, unstacked
    action: np.ndarray
    reward: float
    next_frame: np.ndarray
    terminated: bool
    truncated: bool


class Arena:
    """Simulators that fit a policy, made as they are needed and then reused."""

    def __init__(self, env: Env) -> None:
        self.env = env
        self._simulators: list[Simulator] = []

    def play(
        self,
        policy: Actor,
        seeds: Sequence[int],
        sample: bool = False,
        run_seed: int = 0,
        epsilon: float | None = None,
    ) -> Iterator[Step]:
        """One episode for each member and seed. A step's slot counts them, member by member."""
        starts = list(seeds) * policy.members
        while len(self._simulators) < len(starts):
            self._simulators.append(Simulator(self.env, policy.observation_space))
            self._simulators[-1].check_actions(policy.action_space)
        random = [np.random.default_rng(derive_seed(run_seed, seed)) for seed in starts]
        seen = np.stack([self._simulators[slot].reset(seed) for slot, seed in enumerate(starts)])
        live = list(range(len(starts)))
        while live:
            batch = seen.reshape(policy.members, len(seeds), *seen.shape[1:])
            actions = policy.act(batch, random, sample)
            actions = actions.reshape(len(starts), *actions.shape[2:])
            for slot in list(live):
                simulator = self._simulators[slot]
                frame = simulator.latest
                if epsilon and random[slot].random() < epsilon:
                    actions[slot] = random[slot].integers(policy.action_space.size)
                seen[slot], reward, terminated, truncated = simulator.step(actions[slot])
                if terminated or truncated:
                    live.remove(slot)
                yield Step(
                    slot, frame, actions[slot], reward, simulator.latest, terminated, truncated
                )

    def episodes(
        self, policies: Sequence[Policy], evaluation: Evaluation, run_seed: int = 0
    ) -> Iterator[tuple[int, int, np.ndarray]]:
        """A policy's number, an episode's, and its rewards. `run_seed` is for random actions."""
        for policy in policies[:1]:
            check_evaluation(evaluation, policy.action_space.kind)
        seeds = [
            evaluation_seed(evaluation.seed, episode) for episode in range(evaluation.episodes)
        ]
        together = max(1, SIDE_BY_SIDE // len(seeds))
        for first in range(0, len(policies), together):
            stacked = Policy.stack(policies[first : first + together])
            for start in range(0, len(seeds), SIDE_BY_SIDE):
                wave = seeds[start : start + SIDE_BY_SIDE]
                rewards: list[list[float]] = [[] for _ in range(stacked.members * len(wave))]
                for step in self.play(stacked, wave, run_seed=run_seed, epsilon=evaluation.epsilon):
                    rewards[step.slot].append(step.reward)
                for slot, own in enumerate(map(np.array, rewards)):
                    if not np.isfinite(own).all():
                        raise InputError(
                            f"{self.env} gave a reward that is not finite. Check the environment."
                        )
                    yield first + slot // len(wave), start + slot % len(wave), own

    def returns(
        self, policies: Sequence[Policy], evaluation: Evaluation, run_seed: int = 0
    ) -> np.ndarray:
        """Undiscounted returns (policies, episodes)."""
        returns = np.zeros((len(policies), evaluation.episodes))
        for policy, episode, rewards in self.episodes(policies, evaluation, run_seed):
            returns[policy, episode] = rewards.sum()
        return returns
