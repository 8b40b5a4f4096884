"""The evaluation job: every snapshot of a pack's members, played in the task's environment."""

from importlib.metadata import version

from stitchrl.envs.spec import Env
from stitchrl.evaluate.rollout import Arena
from stitchrl.files import write_json
from stitchrl.pipeline.store import FORMAT, Store
from stitchrl.policy import load_policy
from stitchrl.progress import progress
from stitchrl.study.plan import Pack, Plan
from stitchrl.training import cpu
from stitchrl.training.loop import snapshot_path
from stitchrl.validation import to_json


def evaluate_pack(plan: Plan, store: Store, pack: Pack, env: Env) -> None:
    scoring, arena = plan.scoring_id(env), Arena(env)
    unscored = [phase for phase in pack.phases if not store.scores(phase, scoring).exists()]
    if not unscored:
        return
    with cpu.threads(1), progress(f"evaluating {pack}", len(unscored), "runs") as report:
        # One run at a time, so that its scores do not depend on which others lack theirs.
        for done, phase in enumerate(unscored, 1):
            steps = store.record(phase)["snapshots"]
            policies = [load_policy(snapshot_path(store.phase(phase), step)) for step in steps]
            returns = arena.returns(policies, plan.evaluation, plan.phases[phase].seed)
            record = {
                "format": FORMAT,
                "env": to_json(env),
                "evaluation": to_json(plan.evaluation),
                "versions": {name: version(name) for name in ("gymnasium", "mujoco")},
                "returns": dict(zip(steps, returns.tolist(), strict=True)),
            }
            write_json(store.scores(phase, scoring), record)
            report(done)
