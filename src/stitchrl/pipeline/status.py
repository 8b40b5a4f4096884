"""What `plan` and `inspect` show."""

from itertools import groupby
from pathlib import Path
from typing import Any

from stitchrl.data.load import open_source
from stitchrl.data.summary import describe, summarise
from stitchrl.errors import InputError, about
from stitchrl.pipeline.prepare import check_plan
from stitchrl.pipeline.store import RESULTS, Store
from stitchrl.study.expand import read_study, resolve_task
from stitchrl.study.schema import TaskEntry
from stitchrl.validation import validate


def list_runs(study_file: Path, overrides: dict[str, Any]) -> list[dict[str, Any]]:
    plan, store = read_study(study_file, overrides), Store(RESULTS)
    check_plan(plan, store, study_file, dry=True)
    return [
        {"method": run.method, "task": run.task, "seed": run.seed, "steps": run.steps}
        | {"id": run.id, "done": store.has(run.id)}
        | {"failed": store.has(run.id) and store.record(run.id)["failure"] is not None}
        for run in plan.runs
    ]


def _columns(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join(lines)


def describe_runs(runs: list[dict[str, Any]]) -> str:
    def state(run: dict[str, Any]) -> str:
        return "failed" if run["failed"] else "done" if run["done"] else "to do"

    states = ("done", "failed", "to do")
    rows = [["method", "task", "steps", *(f"seeds {each}" for each in states)]]
    for (method, task), group in groupby(runs, lambda run: (run["method"], run["task"])):
        own = list(group)
        seeds = [
            ",".join(str(r["seed"]) for r in own if state(r) == each) or "-" for each in states
        ]
        rows.append([method, task, f"{own[0]['steps']:,}", *seeds])
    counts = ", ".join(f"{sum(state(run) == each for run in runs)} {each}" for each in states)
    return f"{_columns(rows)}\n\n{len(runs)} runs: {counts}"


def inspect_dataset(data: str, env: str | None, options: dict[str, Any]) -> dict[str, Any]:
    task = resolve_task(data, validate(TaskEntry, {"data": data, "env": env} | options))
    assert task.source
    dataset = open_source(task.source)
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
