"""Online training: each member plays in its own simulator and learns from its own buffer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from stitchrl.agents.settings.online import Online
from stitchrl.envs.simulator import Simulator, training_seed
from stitchrl.training import tensors
from stitchrl.training.learner import Learner
from stitchrl.training.monitor import MemberLog
from stitchrl.training.ring import SHORT_EPISODE, OnlineReplay

NO_ROOM = (
    f"the buffer has no room for episodes of fewer than {SHORT_EPISODE} images on average; "
    "lower 'online.buffer_size'"
)


class Player:
    """One member's simulator. Its state is the episode's number and the actions taken in it."""

    def __init__(self, simulator: Simulator, seed: int) -> None:
        self.simulator = simulator
        self.seed = seed
        self.start(0)

    def start(self, episode: int, actions: Sequence[Any] = ()) -> None:
        """Reset, and replay `actions`: that restores any simulator that obeys its seed."""
        self.episode = episode
        self.actions: list[Any] = []
        self.score = 0.0
        self.observation = self.simulator.reset(training_seed(self.seed, episode))
        for action in actions:
            self.act(np.array(action, dtype=np.int64 if isinstance(action, int) else np.float32))

    def act(self, action: np.ndarray) -> tuple[float, bool, bool]:
        self.actions.append(action.tolist())
        self.observation, reward, terminated, truncated = self.simulator.step(action)
        self.score += reward
        return reward, terminated, truncated


class Interaction:
    def __init__(
        self, players: Sequence[Player], replay: OnlineReplay, online: Online, clip_rewards: bool
    ) -> None:
        self.players = players
        self.replay = replay
        self.online = online
        self.clip_rewards = clip_rewards  # as the dataset's were when it was logged
        self.segments: list[tuple[int, int]] = []  # ranges of transitions that are on disk
        self._store_observations()

    def _store_observations(self) -> None:
        self.replay.start(np.stack([player.simulator.latest for player in self.players]))

    def _choose_actions(self, learner: Learner) -> np.ndarray:
        observations = np.stack([player.observation for player in self.players])
        shape = learner.members.observations.input_shape
        raw = torch.from_numpy(observations).view(-1, 1, *shape).to(learner.members.device)
        learner.noise.seek(learner.step * learner.repeats)
        with torch.no_grad():
            actions = learner.agent.explore(learner.agent.policy.scale(raw), learner.step)
        return actions.squeeze(1).cpu().numpy()

    def step(self, learner: Learner, logs: Sequence[MemberLog]) -> None:
        """One environment step for each member, then an update if one is due."""
        actions = self._choose_actions(learner)
        in_user_units = learner.members.actions.from_unit(actions)
        ages = np.array([len(player.actions) for player in self.players])
        rewards, continues = np.zeros((2, len(logs)), dtype=np.float32)
        ended = []
        for member, (player, log) in enumerate(zip(self.players, logs, strict=True)):
            if not np.isfinite(in_user_units[member]).all():
                log.fail(learner.step + 1, "the policy's action is not finite")
            if log.failure:
                continue
            reward, terminated, truncated = player.act(in_user_units[member])
            rewards[member], continues[member] = reward, not terminated
            if not (np.isfinite(reward) and np.isfinite(player.simulator.latest).all()):
                log.fail(learner.step + 1, "the environment gave a number that is not finite")
            elif terminated or truncated:
                ended.append(member)

        self.replay.add(
            actions, rewards.clip(-1, 1) if self.clip_rewards else rewards, continues, ages
        )
        for member in ended:
            player = self.players[member]
            if not self.replay.end_episode(member, player.episode, player.simulator.latest):
                logs[member].fail(learner.step + 1, NO_ROOM)
            stop = self.replay.added
            self.replay.fill_returns(member, stop - len(player.actions), stop)
            logs[member].add("episode_return", player.score)
            player.start(player.episode + 1)
        self._store_observations()

        if self.replay.added > self.online.warmup and (learner.step + 1) % learner.stride == 0:
            learner.advance()
        else:
            learner.step += 1

    def save(self, folder: Path) -> dict[str, Any]:
        """Write only the transitions that are new since the last checkpoint."""
        oldest = self.replay.first_needed()
        start = max(oldest, self.segments[-1][1] if self.segments else 0)
        tensors.save(_segment_path(folder, start), self.replay.since(start))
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
        for start, stop in self.segments:
            self.replay.restore(start, stop, tensors.load(_segment_path(folder, start))[0])
        for member, (episode, actions) in enumerate(record["episodes"]):
            self.players[member].start(episode, actions)
            self.replay.fill_returns(member, 0, self.replay.added - len(actions))


def _segment_path(folder: Path, start: int) -> Path:
    return folder / f"buffer-{start}.safetensors"
