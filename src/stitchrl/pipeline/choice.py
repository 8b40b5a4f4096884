"""Each task's best policy: by rollouts or, from estimates, among those that the data supports."""

from statistics import fmean
from typing import Any

from stitchrl.evaluate.settings import FEWEST_TRANSITIONS, MOST_OUTSIDE
from stitchrl.pipeline.store import Store, read_record
from stitchrl.report.text import file_name
from stitchrl.study.plan import Plan, Run

Candidate = dict[str, Any]
RECOMMENDED, ABOVE, NOT_ABOVE = "recommended", "above the log", "not clearly above"
UNSUPPORTED, FAILED, TOO_LITTLE = "unsupported", "run failed", "too little data"
TOO_SHORT = "fit too short"
RANKED_LAST = (UNSUPPORTED, FAILED)


def _candidate(store: Store, run: Run, scores: dict[str, Any], step: str) -> Candidate:
    return {
        "method": run.method,
        "seed": run.seed,
        "step": int(step),
        "value": fmean(scores["returns"][step]),
        "policy": str(store.snapshot(run.id, int(step))),
    }


def verdict(lowest: float, outside: float, logged: dict[str, Any]) -> str:
    if logged["transitions"] < FEWEST_TRANSITIONS:
        return TOO_LITTLE
    if outside > MOST_OUTSIDE:
        return UNSUPPORTED
    if not logged["settled"]:
        return TOO_SHORT
    # An error that lifts every estimate lifts the log's own too.
    return ABOVE if lowest > max(logged["value"], logged["fitted"]) else NOT_ABOVE


def _by_estimates(store: Store, scored: list[tuple[Run, dict[str, Any]]]) -> dict[str, Any]:
    logged, ranking = scored[0][1]["logged"], []
    for run, scores in scored:
        failed = store.record(run.id)["failure"]
        for step in scores["returns"]:
            own = _candidate(store, run, scores, step)
            own |= {name: scores[name][step] for name in ("lowest", "distance", "outside")}
            own["verdict"] = FAILED if failed else verdict(own["lowest"], own["outside"], logged)
            ranking.append(own)
    ranking.sort(key=lambda own: (own["verdict"] in RANKED_LAST, -own["value"]))
    best = next((own for own in ranking if own["verdict"] == ABOVE), None)
    if best:
        best["verdict"] = RECOMMENDED
    return {"logged": logged, "ranking": ranking, "best": best}


def choose(plan: Plan, store: Store, task: str, runs: list[Run]) -> dict[str, Any]:
    """`runs` are the task's finished ones."""
    scored = [
        (run, read_record(store.scores(run.id, scoring)))
        for run in runs
        if (scoring := plan.scoring_of(run))
    ]
    if scored and not plan.tasks[task].env:
        return _by_estimates(store, scored)
    finals = [
        _candidate(store, run, scores, str(run.steps))
        for run, scores in scored
        if run.steps and not store.record(run.id)["failure"]
    ]
    return {"best": max(finals, key=lambda own: own["value"], default=None)}


def best_file(task: str, suffix: str) -> str:
    return f"best/{file_name(task)}.{suffix}"
