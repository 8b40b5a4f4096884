"""The training loop, offline and online: snapshots, logs, checkpoints and exact resume."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from stitchrl.files import snapshot_path
from stitchrl.training import monitor, tensors
from stitchrl.training.capture import prepare_updates
from stitchrl.training.learner import HISTORY, Learner
from stitchrl.training.monitor import MemberLog

if TYPE_CHECKING:
    from stitchrl.training.online import Interaction

LOG_EVERY = 1000  # steps; a multiple of HISTORY
CHECKPOINT_SECONDS = 60.0


class Loop:
    """Trains a pack up to its last step. Each member's snapshots go to its own folder."""

    def __init__(
        self,
        learner: Learner,
        checkpoint: Path,
        folders: Sequence[Path],
        interaction: "Interaction | None" = None,
    ) -> None:
        self.learner = learner
        self.checkpoint = checkpoint
        self.folders = folders
        self.interaction = interaction
        self.logs = [MemberLog() for _ in folders]

    def resume(self) -> bool:
        """Go on from the checkpoint, if there is one. Tensors are restored in place."""
        if not self.checkpoint.exists():
            return False
        state, record = tensors.load(self.checkpoint)
        self.learner.agent.load_state_dict(state)
        self.learner.step = record["step"]
        self.logs = [MemberLog(**log) for log in record["logs"]]
        if self.interaction:
            self.interaction.restore(self.checkpoint.parent, record["interaction"])
        return True

    def step(self) -> None:
        if self.interaction:
            self.interaction.step(self.learner, self.logs)
        else:
            self.learner.advance()

    def run(self, on_progress: Callable[[int], None] = lambda step: None) -> None:
        learner = self.learner
        steps = learner.settings.steps
        snapshot_every = learner.settings.snapshot_every or steps
        if steps == 0:
            self._snapshot()
        else:
            prepare_updates(learner)

        saved_at = time.monotonic()
        while learner.step < steps and not all(log.failure for log in self.logs):
            # Pauses fall on fixed steps, so the log is the same however often a run is resumed.
            pause = min(steps, *((learner.step // n + 1) * n for n in (HISTORY, snapshot_every)))
            while learner.step < pause:
                self.step()
            monitor.read_metrics(learner, self.logs)
            snapshot_due = pause % snapshot_every == 0 or pause == steps
            if snapshot_due:
                monitor.read_predictions(learner, self.logs)
            if snapshot_due or pause % LOG_EVERY == 0:
                monitor.write_rows(learner, self.logs)
            if snapshot_due:
                self._snapshot()
            if snapshot_due or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                self._save()
                saved_at = time.monotonic()
            on_progress(pause)

    def _snapshot(self) -> None:
        if not self.learner.settings.has_policy:
            return
        policy, step = self.learner.agent.policy, self.learner.step
        whole = policy.acting_state()
        for member, (log, folder) in enumerate(zip(self.logs, self.folders, strict=True)):
            state = tensors.member_state(whole, member, len(self.folders))
            if not all(tensor.isfinite().all() for tensor in state.values()):
                log.fail(step, "the policy's weights are not finite")
            if not log.failure:
                tensors.save(
                    snapshot_path(folder, step), state, architecture=asdict(policy.architecture)
                )

    def _save(self) -> None:
        folder = self.checkpoint.parent
        tensors.save(
            self.checkpoint,
            self.learner.agent.state_dict(),
            step=self.learner.step,
            logs=[asdict(log) for log in self.logs],
            interaction=self.interaction.save(folder) if self.interaction else None,
        )
        if self.interaction:
            self.interaction.drop_old_segments(folder)
