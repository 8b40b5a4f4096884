"""What `plan` and `inspect` show."""

from itertools import groupby
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from stitchrl.data.dataset import Dataset
from stitchrl.data.load import open_source
from stitchrl.data.summary import describe, summarise
from stitchrl.errors import InputError, about
from stitchrl.pipeline.prepare import check_plan
from stitchrl.pipeline.store import RESULTS, Store
from stitchrl.study.expand import read_study, resolve_task
from stitchrl.study.plan import Plan, Task
from stitchrl.study.schema import TaskEntry
from stitchrl.validation import validate


def open_plan(study_file: Path, overrides: dict[str, Any]) -> tuple[Plan, Store]:
    plan, store = read_study(study_file, overrides), Store(RESULTS)
    check_plan(plan, store, study_file, dry=True)
    return plan, store


def list_runs(plan: Plan, store: Store) -> list[dict[str, Any]]:
    return [
        {"method": run.method, "task": run.task, "seed": run.seed, "steps": run.steps}
        | {"id": run.id, "done": store.has(run.id)}
        | {"failed": store.has(run.id) and store.record(run.id)["failure"] is not None}
        | {"running": any(store.in_training(p) for p in run.phases if not store.has(p))}
        for run in plan.runs
    ]


def _columns(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join(lines)


def describe_runs(runs: list[dict[str, Any]]) -> str:
    def state(run: dict[str, Any]) -> str:
        return next((each for each in ("failed", "done", "running") if run[each]), "to do")

    states = ("done", "running", "failed", "to do")
    rows = [["method", "task", "steps", *(f"seeds {each}" for each in states)]]
    for (method, task), group in groupby(runs, lambda run: (run["method"], run["task"])):
        own = list(group)
        seeds = [
            ",".join(str(r["seed"]) for r in own if state(r) == each) or "-" for each in states
        ]
        rows.append([method, task, f"{own[0]['steps']:,}", *seeds])
    counts = ", ".join(f"{sum(state(run) == each for run in runs)} {each}" for each in states)
    return f"{_columns(rows)}\n\n{len(runs)} runs: {counts}"


def _duration(seconds: float) -> str:
    units = ((172_800, 86_400, "days"), (5400, 3600, "h"), (90, 60, "min"), (0, 1, "s"))
    return next(
        f"{float(f'{seconds / size:.2g}'):,g} {unit}" for at, size, unit in units if seconds >= at
    )


def describe_forecast(forecast: dict[str, Any]) -> str:
    parts = [f"{work} {_duration(own)}" for work, own in forecast["seconds"].items() if own]
    lines = [
        f"Left to do, as measured here ({forecast['device']}): about "
        f"{_duration(sum(forecast['seconds'].values()))} one job at a time ({', '.join(parts)}), "
        f"and {decimal(forecast['disk_bytes'])} of disk.",
        f"More cores, GPUs or nodes share that time, down to the longest job's "
        f"{_duration(forecast['longest_job_seconds'])}.",
    ] * bool(parts)
    if unknown := forecast["unknown_tasks"]:
        lines.append(
            f"Not counted, since their data or simulator is not here: {', '.join(unknown)}."
        )
    return "\n".join(lines)


def open_task(data: str, env: str | None, options: dict[str, Any]) -> tuple[Task, Dataset]:
    task = resolve_task(data, validate(TaskEntry, {"data": data, "env": env} | options))
    assert task.source
    return task, open_source(task.source)


def inspect_dataset(data: str, env: str | None, options: dict[str, Any]) -> dict[str, Any]:
    task, dataset = open_task(data, env, options)
    try:
        with about(task.source):
            return summarise(dataset, task.env)
    except InputError as error:
        if env:
            raise
        # Nobody asked for the known name's own environment, and the data is fine without it.
        summary = summarise(dataset)
        summary["warnings"].append(f"It was not checked against its environment: {error}")
        return summary


def describe_dataset(summary: dict[str, Any]) -> str:
    lines = [[label, text] for label, text in describe(summary).items()]
    return "\n".join([_columns(lines), *(f"warning: {each}" for each in summary["warnings"])])
