"""The evaluation job: every snapshot of a pack's members, played in the task's environment."""

from importlib.metadata import version
from typing import Any

import numpy as np

from stitchrl.agents.settings.value import RewardSettings
from stitchrl.evaluate.rollout import Arena
from stitchrl.files import write_json
from stitchrl.pipeline.store import FORMAT, Store
from stitchrl.pipeline.watch import publish_scores
from stitchrl.policy import load_policy
from stitchrl.progress import progress
from stitchrl.study.plan import Plan
from stitchrl.training import cpu
from stitchrl.validation import to_json


def _true_value(rewards: np.ndarray, settings: RewardSettings, clipped: bool) -> float:
    """What the critics try to predict."""
    seen = settings.seen(rewards.clip(-1, 1) if clipped else rewards)
    return float(seen @ settings.discount ** np.arange(len(rewards)))


def evaluate_pack(plan: Plan, store: Store, pack_id: str, scoring: str) -> None:
    pack, run = plan.packs[pack_id], plan.scorings[pack_id, scoring]
    env = plan.tasks[run.task].env
    assert env
    arena = Arena(env)
    unscored = [phase for phase in pack.phases if not store.scores(phase, scoring).exists()]
    if not unscored:
        return
    with cpu.threads(1), progress(f"evaluating {pack}", len(unscored), "runs") as report:
        # One run at a time, so that its scores do not depend on which others lack theirs.
        for done, phase in enumerate(unscored, 1):
            steps = store.snapshots(phase)
            policies = [load_policy(store.snapshot(phase, step)) for step in steps]
            own, clipped = plan.phases[phase], store.record(phase).get("rewards_clipped", False)
            settings = own.typed_settings()
            returns, values = np.zeros((2, len(steps), run.evaluation.episodes))
            for policy, episode, rewards in arena.episodes(policies, run.evaluation, own.seed):
                returns[policy, episode] = rewards.sum()
                if isinstance(settings, RewardSettings):
                    values[policy, episode] = _true_value(rewards, settings, clipped)
            record: dict[str, Any] = {
                "format": FORMAT,
                "env": to_json(env),
                "evaluation": to_json(run.evaluation),
                "versions": {name: version(name) for name in ("gymnasium", "mujoco")},
                "returns": dict(zip(steps, returns.tolist(), strict=True)),
            }
            if isinstance(settings, RewardSettings):
                record["values"] = dict(zip(steps, values.mean(1).tolist(), strict=True))
            write_json(store.scores(phase, scoring), record)
            publish_scores(plan, store, phase, "return", record["returns"])
            report(done)
