"""A dataset from a policy in a simulator."""

import numpy as np

from stitchrl.data.log import Log, Observations
from stitchrl.data.options import Actions, Recipe
from stitchrl.data.pong import PongPlayer
from stitchrl.envs.simulator import Simulator, collection_seed
from stitchrl.envs.spec import Env
from stitchrl.errors import InputError
from stitchrl.evaluate.rollout import Actor, Arena, Step
from stitchrl.limits import check_declared_size
from stitchrl.policy import Policy, load_policy
from stitchrl.progress import progress
from stitchrl.training import cpu

WAVE = 16  # episodes played side by side. It decides the rounding, so it is part of the data.


def collect(recipe: Recipe, env: Env) -> Log:
    """Whole episodes in order, cut at `steps`: a smaller dataset is the start of a larger one."""
    policy: Actor
    wave = WAVE
    if recipe.policy == "random":
        simulator = Simulator(env)
        simulator.require_bounded_actions()
        policy = Policy.uniform(simulator.observation_space, simulator.action_space)
    elif recipe.policy == "pong-player":
        if env.id != "ALE/Pong-v5":
            raise InputError(f"'pong-player' plays only ALE/Pong-v5, not {env.id}.")
        policy, wave = PongPlayer(), 1  # a script gains nothing from a batch
        simulator = Simulator(env, policy.observation_space)
    else:
        policy = load_policy(recipe.policy)
        simulator = Simulator(env, policy.observation_space)

    steps, example = recipe.steps, simulator.reset(0)
    check_declared_size(steps * simulator.latest.nbytes)
    observations = np.empty((steps, *simulator.latest.shape), example.dtype)
    rewards = np.empty(steps, np.float32)
    terminals, timeouts, cuts = np.zeros((3, steps), dtype=bool)
    actions: list[np.ndarray] = []
    finals: list[np.ndarray] = []
    arena, rows = Arena(env), 0
    with cpu.threads(1), progress(f"collecting in {env.id}", steps, "steps") as report:
        while rows < steps:
            episodes: list[list[Step]] = [[] for _ in range(wave)]
            seeds = [collection_seed(recipe.seed, len(finals) + slot) for slot in range(wave)]
            for step in arena.play(policy, seeds, sample=not recipe.deterministic):
                episodes[step.slot].append(step)
                if rows + len(episodes[0]) == steps:
                    break
            for episode in episodes:
                if kept := episode[: steps - rows]:
                    span, last = slice(rows, rows + len(kept)), kept[-1]
                    observations[span] = [step.frame for step in kept]
                    rewards[span] = [step.reward for step in kept]
                    actions.append(np.array([step.action for step in kept]))
                    finals.append(last.next_frame)
                    rows = span.stop
                    ending = terminals if last.terminated else timeouts if last.truncated else cuts
                    ending[rows - 1] = True
            report(rows)

    def named(vectors: np.ndarray) -> Observations:
        return simulator.split_fields(vectors) if simulator.observation_space.keys else vectors

    return Log(
        named(observations),
        np.concatenate(actions),
        rewards,
        terminals,
        timeouts,
        final_observations=named(np.array(finals)),
        cuts=cuts,
        declared_actions=Actions.of(simulator.action_space),
        frame_stack=simulator.observation_space.stack,
    )
