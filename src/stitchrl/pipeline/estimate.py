"""The estimation job: a task's policies, valued on the episodes that were held out."""

from dataclasses import asdict
from typing import Any

from filelock import FileLock

from stitchrl.data.dataset import Dataset
from stitchrl.data.split import HELD_OUT
from stitchrl.errors import about
from stitchrl.evaluate.estimate import Estimator
from stitchrl.files import write_json
from stitchrl.pipeline.store import FORMAT, Store
from stitchrl.pipeline.watch import publish_scores
from stitchrl.policy import load_policy
from stitchrl.progress import progress
from stitchrl.study.plan import Plan
from stitchrl.training.device import claim_device
from stitchrl.validation import to_json

TOGETHER, TOGETHER_ON_IMAGES = 32, 4  # policies in one fit


def estimate_source(plan: Plan, store: Store, source: str) -> None:
    scoring, estimation = plan.estimates[source], plan.estimation
    phases, dataset = plan.estimated_phases(source), Dataset.open(store.data(source) / HELD_OUT)
    together = TOGETHER_ON_IMAGES if dataset.observation_space.pixels else TOGETHER
    size = max(1, together // estimation.snapshots)
    with FileLock(store.lock(scoring)), claim_device(plan.estimate_device(source)) as device:
        with about(plan.sources[source]):
            estimator = Estimator(dataset, estimation, device)
        # A group is fitted whole, so that a kill between two records changes no number.
        for group in (phases[start : start + size] for start in range(0, len(phases), size)):
            if store.has_scores(group, scoring):
                continue
            steps = {p: store.spaced_snapshots(p, estimation.snapshots) for p in group}
            policies = [load_policy(store.snapshot(p, step)) for p in group for step in steps[p]]
            title = f"estimating {len(policies)} policies on {plan.sources[source]}"
            with progress(title, estimation.steps, "steps") as report:
                logged, estimates = estimator.estimate(policies, report)
            in_order = iter(estimates)
            for phase in group:
                own = {step: next(in_order) for step in steps[phase]}
                record: dict[str, Any] = {
                    "format": FORMAT,
                    "estimation": to_json(estimation),
                    "versions": {},
                    "logged": asdict(logged),
                    "returns": {step: each.values for step, each in own.items()},
                }
                for name in ("lowest", "distance", "outside"):
                    record[name] = {step: getattr(each, name) for step, each in own.items()}
                if not store.has_scores([phase], scoring):
                    write_json(store.scores(phase, scoring), record)
                    publish_scores(plan, store, phase, "estimate", record["returns"])
