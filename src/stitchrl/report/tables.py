"""The report's tables. Each has cells for a reader and plain numbers for its CSV."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from stitchrl.data.summary import QUANTILES
from stitchrl.report.analysis import CELL, Analysis
from stitchrl.report.statistics import Estimate

METRIC_NAMES = {"median": "Median", "iqm": "IQM", "mean": "Mean"}
INTERVAL_NAMES = {
    "t": "95% t intervals from the stratified bootstrap's standard error",
    "percentile": "95% percentile intervals from the stratified bootstrap",
}
GAP = "†"
NONE = "–"


@dataclass
class Table:
    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    numbers: pd.DataFrame
    best: set[tuple[int, int]] = field(default_factory=set)  # (row, column) of cells in bold


def _digits(values: Any) -> int:
    """Decimal places for a column: one, or more where its numbers are small."""
    largest = np.nan_to_num(np.abs(np.asarray(values, dtype=float))).max(initial=0)
    return int(np.clip(2 - np.floor(np.log10(largest)), 1, 12)) if largest else 1


def _number(value: float | None, digits: int) -> str:
    return NONE if value is None or np.isnan(value) else f"{value:z.{digits}f}".replace("-", "−")


def _spread(mean: float | None, std: float | None, digits: int) -> str:
    known = std is not None and not np.isnan(std)
    return _number(mean, digits) + (f" ± {_number(std, digits)}" if known else "")


def _interval(estimate: Estimate, digits: int) -> str:
    value, low, high = (_number(each, digits) for each in estimate)
    return value if np.isnan(estimate.low) else f"{value} [{low}, {high}]"


def _highest(values: pd.DataFrame) -> set[tuple[int, int]]:
    if len(values) < 2:
        return set()
    return {(int(row), int(column) + 1) for row, column in np.argwhere(values == values.max())}


def method_label(analysis: Analysis, method: str) -> str:
    return f"{method} {GAP}" if method in analysis.incomplete_methods else method


def _gap_note(analysis: Analysis) -> str:
    return f" {GAP} Some runs or tasks are missing." if analysis.incomplete_methods else ""


def scores_table(analysis: Analysis, when: str, normalised: bool) -> Table:
    scores = analysis.final if when == "final" else analysis.midpoint
    tasks = analysis.normalised_tasks if normalised else analysis.tasks
    records = []
    for (method, task), own in scores[scores["task"].isin(tasks)].groupby(CELL, sort=False):
        values = analysis.normalise(task, own["return"]) if normalised else own["return"]
        records.append((method, task, own["step"].iloc[0], values.mean(), values.std(), len(own)))
    found = pd.DataFrame(records, columns=[*CELL, "step", "mean", "std", "runs"])
    cells = [(m, t, n) for (m, t), n in analysis.run_counts.items() if t in tasks]
    numbers = pd.DataFrame(cells, columns=[*CELL, "of"]).merge(found, "left", CELL)
    numbers = numbers.astype({"step": "Int64", "mean": float, "std": float, "runs": "Int64"})
    numbers = numbers.fillna({"runs": 0})[[*found.columns, "of"]]

    means = numbers.pivot(index="method", columns="task", values="mean")
    means = means.reindex(index=analysis.methods, columns=tasks)
    digits = {task: 1 if normalised else _digits(means[task]) for task in tasks}
    text = {}
    for cell in numbers.itertuples():
        short = f" ({cell.runs} of {cell.of})" if cell.runs < cell.of else ""
        text[cell.method, cell.task] = _spread(cell.mean, cell.std, digits[cell.task]) + short
    rows = [[m, *(text.get((m, task), NONE) for task in tasks)] for m in analysis.methods]
    header = ["Method", *tasks]
    if normalised:
        overall = means.mean(axis=1, skipna=False)
        means = pd.concat([means, overall], axis=1)
        header.append("Mean")
        for row, value in zip(rows, overall, strict=True):
            row.append(_number(value, 1))

    steps = sorted(set(found["step"]) - {0})
    at = f" ({', '.join(f'{step:,}' for step in steps)})" if 0 < len(steps) <= 3 else ""
    caption = (
        f"{'Normalised score' if normalised else 'Return'} at the "
        f"{'last step' if when == 'final' else 'midpoint'}{at}: mean ± standard deviation over "
        "seeds. The highest mean in each column is in bold."
    )
    name = f"{when}_{'normalised' if normalised else 'raw'}"
    return Table(name, caption, header, rows, numbers, _highest(means))


def summary_frame(analysis: Analysis) -> pd.DataFrame:
    rows = [
        (method, metric, *estimate)
        for method, metrics in analysis.aggregates.items()
        for metric, estimate in metrics.items()
    ]
    return pd.DataFrame(rows, columns=["method", "metric", "estimate", "low", "high"])


def aggregates_table(analysis: Analysis) -> Table:
    numbers = summary_frame(analysis)
    digits = 1 if analysis.normalised_tasks else _digits(numbers["estimate"])
    rows = [
        [method_label(analysis, method), *(_interval(own[name], digits) for name in METRIC_NAMES)]
        for method, own in analysis.aggregates.items()
    ]
    values = [[own[name].value for name in METRIC_NAMES] for own in analysis.aggregates.values()]
    caption = (
        f"{analysis.score_name} at the last step, over all runs and tasks, with "
        f"{INTERVAL_NAMES[analysis.interval]}.{_gap_note(analysis)}"
    )
    header = ["Method", *METRIC_NAMES.values()]
    return Table("aggregates", caption, header, rows, numbers, _highest(pd.DataFrame(values)))


def improvement_table(analysis: Analysis) -> Table:
    found = analysis.improvements
    numbers = pd.DataFrame(
        [(method, analysis.baseline, *estimate) for method, estimate in found.items()],
        columns=["method", "baseline", "probability", "low", "high"],
    )
    rows = [[method_label(analysis, m), _interval(estimate, 2)] for m, estimate in found.items()]
    kind = "score" if analysis.interval == "t" else "percentile"
    caption = (
        f"The probability that a run beats a run of {analysis.baseline} on a task drawn at random, "
        f"with 95% {kind} intervals.{_gap_note(analysis)}"
    )
    return Table("improvement", caption, ["Method", f"P(> {analysis.baseline})"], rows, numbers)


def datasets_table(summaries: Mapping[str, Mapping[str, Any]]) -> Table:
    counts = ["episodes", "steps", "transitions", "terminals"]
    returns = [f"return_{name}" for name in ("mean", "std", *QUANTILES)]
    rows = []
    for task, summary in summaries.items():
        mean, std, *quantiles = (summary[key] for key in returns)
        digits = _digits(quantiles)
        rows.append(
            [
                task + (" (clipped rewards)" if summary["rewards_clipped"] else ""),
                *(f"{summary[key]:,}" for key in counts[:2]),
                _spread(mean, std, digits),
                *(_number(value, digits) for value in quantiles),
            ]
        )
    numbers = pd.DataFrame(
        [{"task": task} | {k: own[k] for k in counts + returns} for task, own in summaries.items()]
    )
    header = ["Task", "Episodes", "Steps", "Return", "Min", "Q25", "Median", "Q75", "Max"]
    caption = "The datasets, and the returns of their finished episodes."
    return Table("datasets", caption, header, rows, numbers)


def result_tables(analysis: Analysis) -> list[Table]:
    scales = (False, True) if analysis.normalised_tasks else (False,)
    tables = [scores_table(analysis, when, s) for when in ("final", "midpoint") for s in scales]
    if analysis.aggregates:
        tables.append(aggregates_table(analysis))
    if analysis.improvements:
        tables.append(improvement_table(analysis))
    return tables
