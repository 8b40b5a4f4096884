"""A pack's training log, and the watch for members that diverge."""

import csv
import io
from dataclasses import dataclass, field

import numpy as np

from stitchrl.agents.settings.value import ValueSettings
from stitchrl.training.learner import Learner

# Entropy bonuses and early error take Q somewhat past its bound; this far past is divergence.
IMPLAUSIBLE = 10


@dataclass
class MemberLog:
    rows: list[dict[str, float]] = field(default_factory=list)
    totals: dict[str, list[float]] = field(default_factory=dict)  # sum and count since last row
    failed_at: int | None = None
    failure: str | None = None
    warning: str | None = None

    def fail(self, step: int, cause: str) -> None:
        if self.failed_at is None or step < self.failed_at:
            self.failed_at, self.failure = step, cause

    def add(self, name: str, total: float, count: int = 1) -> None:
        before = self.totals.get(name, [0.0, 0])
        self.totals[name] = [before[0] + total, before[1] + count]

    def to_csv(self) -> str:
        text = io.StringIO()
        names = dict.fromkeys(["step", *(name for row in self.rows for name in row)])
        writer = csv.DictWriter(text, list(names), lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.rows)
        return text.getvalue()


def read_metrics(learner: Learner, logs: list[MemberLog]) -> None:
    """Add the latest updates to each log, and fail a member at its first non-finite number."""
    for name, (steps, values) in learner.read_metrics().items():
        for log, own in zip(logs, values.T, strict=True):
            if not np.isfinite(own).all():
                log.fail(int(steps[~np.isfinite(own)].min()), f"{name} is not finite")
            elif len(own):
                log.add(name, float(own.sum(dtype=np.float64)), len(own))


def read_predictions(learner: Learner, logs: list[MemberLog]) -> None:
    values = learner.predicted_values()
    for log, value in zip(logs, () if values is None else values, strict=False):
        log.add("predicted_value", float(value))


def write_rows(learner: Learner, logs: list[MemberLog]) -> None:
    """Close a row of means in each live member's log."""
    for log, settings in zip(logs, learner.members.settings, strict=True):
        means = {name: float(f"{total / count:.6g}") for name, (total, count) in log.totals.items()}
        log.totals = {}
        if log.failure or not means:
            continue
        log.rows.append({"step": learner.step, **means})
        if isinstance(settings, ValueSettings) and "q" in means and not log.warning:
            largest = min(learner.replay.largest_reward(), settings.reward_clip or np.inf)
            reward = abs(settings.reward_scale) * largest
            reward = (reward + abs(settings.reward_shift)) * getattr(learner.agent, "unit", 1)
            bound = reward / max(1 - settings.discount, 1e-9)
            if abs(means["q"]) > IMPLAUSIBLE * bound > 0:
                log.warning = (
                    f"mean Q is {means['q']:.3g} at step {learner.step}, far beyond the "
                    f"possible {bound:.3g}: the critics are diverging"
                )
