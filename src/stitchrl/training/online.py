"""Online training: each member plays in its own simulator and learns from its own buffer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from stitchrl.envs.simulator import Simulator, training_seed
from stitchrl.training import tensors
from stitchrl.training.learner import Learner
from stitchrl.training.monitor import MemberLog
from stitchrl.training.replay import Batch, OnlineReplay


class Player:
    """One member's simulator. Its state is the episode's number and the actions taken in it."""

    def __init__(self, simulator: Simulator, seed: int) -> None:
        self.simulator = simulator
        self.seed = seed
        self.start(0)

    def start(self, episode: int, actions: Sequence[list[float]] = ()) -> None:
        """Reset, and replay `actions`: that restores any simulator that obeys its seed."""
        self.episode = episode
        self.actions: list[list[float]] = []
        self.score = 0.0
        self.observation = self.simulator.reset(training_seed(self.seed, episode))
        for action in actions:
            self.act(np.array(action, dtype=np.float32))

    def act(self, action: np.ndarray) -> tuple[float, bool, bool]:
        self.actions.append(action.tolist())
        self.observation, reward, terminated, truncated = self.simulator.step(action)
        self.score += reward
        return reward, terminated, truncated


class Interaction:
    def __init__(self, players: Sequence[Player], replay: OnlineReplay, warmup: int) -> None:
        self.players = players
        self.replay = replay
        self.warmup = warmup
        self.segments: list[tuple[int, int]] = []  # ranges of transitions that are on disk

    def step(self, learner: Learner, logs: Sequence[MemberLog]) -> None:
        """One environment step for each member, then one update once the warm-up is over."""
        observations = np.stack([player.observation.ravel() for player in self.players])
        learner.noise.seek(learner.step)
        with torch.no_grad():
            raw = torch.from_numpy(observations).unsqueeze(1).to(learner.members.device)
            actions = learner.agent.explore(learner.agent.policy.scale(raw))
        in_user_units = learner.members.actions.from_unit(actions.squeeze(1).cpu().numpy())

        successors = observations.copy()
        rewards, continues = np.zeros((2, len(logs), 1), dtype=np.float32)
        for member, (player, log) in enumerate(zip(self.players, logs, strict=True)):
            if not np.isfinite(in_user_units[member]).all():
                log.fail(learner.step + 1, "the policy's action is not finite")
            if log.failure:
                continue
            reward, terminated, truncated = player.act(in_user_units[member])
            successors[member] = player.observation.ravel()
            rewards[member], continues[member] = reward, not terminated
            if not (np.isfinite(reward) and np.isfinite(player.observation).all()):
                log.fail(learner.step + 1, "the environment gave a number that is not finite")
            elif terminated or truncated:
                log.add("episode_return", player.score)
                player.start(player.episode + 1)

        outcome = map(torch.from_numpy, (rewards, successors[:, None], continues))
        self.replay.add(Batch(raw, actions, *outcome))
        if self.replay.added > self.warmup:
            learner.advance()
        else:
            learner.step += 1

    def save(self, folder: Path) -> dict[str, Any]:
        """Write only the transitions that are new since the last checkpoint."""
        oldest = max(0, self.replay.added - self.replay.capacity)
        start = max(oldest, self.segments[-1][1] if self.segments else 0)
        tensors.save(_segment_path(folder, start), self.replay.since(start)._asdict())
        kept = [segment for segment in self.segments if segment[1] > oldest]
        self.segments = [*kept, (start, self.replay.added)]
        episodes = [(player.episode, player.actions) for player in self.players]
        return {"segments": self.segments, "episodes": episodes}

    def drop_old_segments(self, folder: Path) -> None:
        """Safe only once the checkpoint that no longer names them is on disk."""
        needed = {_segment_path(folder, start) for start, _ in self.segments}
        for path in set(folder.glob("buffer-*")) - needed:
            path.unlink()

    def restore(self, folder: Path, record: dict[str, Any]) -> None:
        self.segments = record["segments"]
        for start, _ in self.segments:
            self.replay.added = start
            self.replay.add(Batch(**tensors.load(_segment_path(folder, start))[0]))
        for player, (episode, actions) in zip(self.players, record["episodes"], strict=True):
            player.start(episode, actions)


def _segment_path(folder: Path, start: int) -> Path:
    return folder / f"buffer-{start}.safetensors"
