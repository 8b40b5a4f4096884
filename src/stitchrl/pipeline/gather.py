"""From the store to a study's one table of scores, and the record of what is behind it."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from stitchrl.agents.settings.value import RewardSettings
from stitchrl.data.dataset import RECORD, Dataset
from stitchrl.data.summary import summarise
from stitchrl.files import read_json, write_bytes, write_json
from stitchrl.pipeline.choice import choose
from stitchrl.pipeline.prepare import check_data_unchanged
from stitchrl.pipeline.store import FORMAT, Store, read_record
from stitchrl.report.text import spreadsheet_text
from stitchrl.study.plan import Plan, Run
from stitchrl.validation import to_json

COLUMNS = (
    "method",
    "task",
    "seed",
    "step",
    "return",
    "kind",
    "status",
    "predicted_value",
    "true_value",
)


def _predictions(store: Store, phase: str) -> dict[str, str]:
    with (store.phase(phase) / "log.csv").open(newline="") as file:
        return {row["step"]: row.get("predicted_value", "") for row in csv.DictReader(file)}


def is_finished(plan: Plan, store: Store, run: Run) -> bool:
    scoring = plan.scoring_of(run)
    return store.has(run.id) and (not scoring or store.has_scores(plan.scored_phases(run), scoring))


def _rows(plan: Plan, store: Store, run: Run, scoring: str) -> Iterator[tuple[Any, ...]]:
    """A failed run keeps the scores that it earned, and ends on a row with none."""
    start = (spreadsheet_text(run.method), spreadsheet_text(run.task), run.seed)
    kind = "rollout" if plan.tasks[run.task].env else "estimate"
    if not is_finished(plan, store, run):
        yield *start, run.steps, "", kind, "unfinished", "", ""
        return
    failed_at = store.record(run.id)["failed_at"]
    end = (kind, "failed" if failed_at is not None else "shortened" if plan.shorten else "ok")
    for phase in plan.scored_phases(run):
        scores, predictions = read_record(store.scores(phase, scoring)), _predictions(store, phase)
        for step, returns in scores["returns"].items():
            true_value = f"{scores['values'][step]:.6g}" if "values" in scores else ""
            yield *start, step, f"{fmean(returns):.10g}", *end, predictions.get(step), true_value
    if failed_at is not None:
        yield *start, failed_at, "", *end, "", ""


def write_scores(plan: Plan, store: Store, path: Path) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    for run in plan.runs:
        if scoring := plan.scoring_of(run):
            writer.writerows(_rows(plan, store, run, scoring))
    write_bytes(path, text.getvalue().encode())


def _value_bounds(plan: Plan, task: str, dataset: Dataset) -> dict[str, float]:
    """For each method, the value of earning the data's best reward at every step."""
    extremes = np.array([np.nanmin(dataset.rewards), np.nanmax(dataset.rewards)], dtype=float)
    bounds = {}
    for method, phase in {run.method: run.id for run in plan.runs if run.task == task}.items():
        settings = plan.phases[phase].typed_settings()
        if isinstance(settings, RewardSettings) and settings.discount < 1:
            best = settings.seen(extremes).max()
            bounds[method] = max(best, best / (1 - settings.discount))
    return bounds


def _describe_task(plan: Plan, store: Store, name: str, finished: list[Run]) -> dict[str, Any]:
    task, runs = plan.tasks[name], [run for run in finished if run.task == name]
    described = {
        "env": str(task.env) if task.env else None,
        "usual_env": task.usual_env,
        "stands_for": task.stands_for,
        "reference": to_json(task.reference) if task.reference else None,
        "data": None,
        "holdout": task.source and task.source.holdout,
        **choose(plan, store, name, runs),
    }
    if not task.source or not (record := store.data(task.source.id) / RECORD).exists():
        return described
    dataset = Dataset.open(record.parent)
    for run in runs:
        check_data_unchanged(store, run.id, dataset.content_hash)
    return described | {
        "data": str(task.source),
        "collected": task.source.kind == "collected",
        "data_hash": dataset.content_hash,
        "summary": read_json(record).get("summary") or summarise(dataset, task.env),
        "value_bounds": _value_bounds(plan, name, dataset),
    }


def _provenance(plan: Plan, store: Store) -> dict[str, Any]:
    finished = [run for run in plan.runs if is_finished(plan, store, run)]
    runs, devices = [], set()
    versions: dict[str, set[str]] = {}
    settings: dict[str, dict[str, Any]] = {}
    for run in finished:
        record = store.record(run.id)
        used = dict(record["versions"])
        pruned = False
        if scoring := plan.scoring_of(run):
            for phase in plan.scored_phases(run):
                scores = read_record(store.scores(phase, scoring))
                used |= scores["versions"]
                lacking = len(scores["returns"]) < len(store.record(phase)["snapshots"])
                pruned |= lacking and "evaluation" in scores
        for package, version in used.items():
            versions.setdefault(package, set()).add(version)
        devices.add(record["device"])
        own = {} if record["agent"] == "random" else record["settings"]
        if run.evaluation != plan.evaluation:
            own = own | {"evaluate": to_json(run.evaluation)}
        settings.setdefault(run.method, {})[run.task] = {"agent": record["agent"], **own}
        outcome = {key: record[key] for key in ("failed_at", "failure", "warning")} | {
            "pruned": pruned
        }
        runs.append(
            {"method": run.method, "task": run.task, "seed": run.seed, "id": run.id} | outcome
        )
    return {
        "format": FORMAT,
        "name": plan.name,
        "interval": plan.interval,
        "baseline": plan.baseline,
        "evaluation": to_json(plan.evaluation),
        "estimation": to_json(plan.estimation),
        "unfinished": len(plan.runs) - len(finished),
        "shorten": plan.shorten,
        "local": plan.local,
        "left_out": plan.left_out,
        "demonstrations": to_json(plan.demonstrations),
        "layouts": to_json(plan.layouts),
        "tasks": {name: _describe_task(plan, store, name, finished) for name in plan.tasks},
        "settings": settings,
        "runs": runs,
        "versions": {package: sorted(found) for package, found in versions.items()},
        "devices": sorted(devices),
    }


def gather(plan: Plan, store: Store, folder: Path) -> None:
    """All that a report is made from. A run that is not finished is marked as such."""
    write_json(folder / "study.json", _provenance(plan, store))
    write_scores(plan, store, folder / "scores.csv")
