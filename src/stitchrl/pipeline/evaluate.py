"""The evaluation job: every snapshot of a pack's members, played in the task's environment."""

from importlib.metadata import version

from stitchrl.evaluate.rollout import Arena
from stitchrl.files import write_json
from stitchrl.pipeline.store import FORMAT, Store
from stitchrl.policy import load_policy
from stitchrl.progress import progress
from stitchrl.study.plan import Plan
from stitchrl.training import cpu
from stitchrl.validation import to_json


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
            returns = arena.returns(policies, run.evaluation, plan.phases[phase].seed)
            record = {
                "format": FORMAT,
                "env": to_json(env),
                "evaluation": to_json(run.evaluation),
                "versions": {name: version(name) for name in ("gymnasium", "mujoco")},
                "returns": dict(zip(steps, returns.tolist(), strict=True)),
            }
            write_json(store.scores(phase, scoring), record)
            report(done)
