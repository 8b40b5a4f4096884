"""The report's tables. Each has cells for a reader and plain numbers for its CSV."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from stitchrl.data.summary import QUANTILES
from stitchrl.report.analysis import Analysis
from stitchrl.report.cells import Cells
from stitchrl.report.statistics import Estimate

METRIC_NAMES = {"median": "Median", "iqm": "IQM", "mean": "Mean"}
INTERVAL_NAMES = {
    "t": "95% t intervals from the stratified bootstrap's standard error",
    "percentile": "95% percentile intervals from the stratified bootstrap",
}
MOMENTS = {"final": "the last step", "midpoint": "the midpoint"}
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
    headings: dict[int, str] = field(default_factory=dict)  # above these rows
    numbered: bool = False  # its name is its number

    def add_block(
        self, heading: str, rows: list[list[str]], best: Iterable[tuple[int, int]] = ()
    ) -> None:
        self.headings[len(self.rows)] = heading
        self.best |= {(len(self.rows) + row, column) for row, column in best}
        self.rows += [row + [""] * (len(self.header) - len(row)) for row in rows]


def digits_for(values: Any) -> int:
    """Decimal places for a column: one, or more where its numbers are small."""
    largest = np.nan_to_num(np.abs(np.asarray(values, dtype=float))).max(initial=0)
    return int(np.clip(2 - np.floor(np.log10(largest)), 1, 12)) if largest else 1


def number(value: float | None, digits: int) -> str:
    return NONE if value is None or np.isnan(value) else f"{value:z.{digits}f}".replace("-", "−")


def spread(mean: float | None, std: float | None, digits: int) -> str:
    known = std is not None and not np.isnan(std)
    return number(mean, digits) + (f" ± {number(std, digits)}" if known else "")


def _interval(estimate: Estimate, digits: int) -> str:
    value, low, high = (number(each, digits) for each in estimate)
    return value if np.isnan(estimate.low) else f"{value} [{low}, {high}]"


def _highest(values: pd.DataFrame) -> set[tuple[int, int]]:
    if len(values) < 2:
        return set()
    return {(int(row), int(column) + 1) for row, column in np.argwhere(values == values.max())}


def method_label(analysis: Analysis, method: str) -> str:
    return f"{method} {GAP}" if method in analysis.incomplete_methods else method


def _gap_note(analysis: Analysis) -> str:
    return f" {GAP} Some runs or tasks are missing." if analysis.incomplete_methods else ""


def shortfall(cell: Any) -> str:
    """Marks a cell in which some runs have no score. Published cells do not count runs."""
    return f" ({cell.runs} of {cell.of})" if hasattr(cell, "of") and cell.runs < cell.of else ""


def steps_of(cells: pd.DataFrame) -> str:
    steps = sorted(set(cells["step"].dropna()) - {0})
    return f" ({' or '.join(f'{step:,}' for step in steps)})" if 0 < len(steps) <= 3 else ""


def score_block(
    cells: Cells, methods: Sequence[str], tasks: Sequence[str], normalised: bool, with_spread: bool
) -> tuple[list[list[str]], set[tuple[int, int]]]:
    """A row of text for each method, and the places of the highest means."""
    numbers = cells.normalised if normalised else cells.rows
    numbers = numbers[numbers["method"].isin(methods)]
    means = numbers.pivot(index="method", columns="task", values="mean")
    means = means.reindex(index=methods, columns=tasks).astype(float)
    digits = {task: 1 if normalised else digits_for(means[task]) for task in tasks}
    text = {}
    for cell in numbers.itertuples():
        text[cell.method, cell.task] = spread(
            cell.mean, cell.std if with_spread else None, digits[cell.task]
        ) + shortfall(cell)
    rows = [[m, *(text.get((m, task), NONE) for task in tasks)] for m in methods]
    if normalised:
        overall = cells.mean_scores(methods)
        means = pd.concat([means, overall], axis=1)
        for row, value in zip(rows, overall, strict=True):
            row.append(number(value, 1))
    return rows, _highest(means)


def scores_table(analysis: Analysis, when: str, normalised: bool) -> Table:
    cells = analysis.moments[when]
    tasks = list(cells.references) if normalised else analysis.tasks
    numbers = cells.normalised if normalised else cells.rows
    rows, best = score_block(cells, analysis.methods, tasks, normalised, with_spread=True)
    header = ["Method", *tasks, *["Mean"] * normalised]
    caption = (
        f"{'Normalised score' if normalised else analysis.return_name} at "
        f"{MOMENTS[when]}{steps_of(numbers)}: mean ± standard deviation over "
        "seeds. The highest mean in each column is in bold."
    )
    name = f"{when}_{'normalised' if normalised else 'raw'}"
    return Table(name, caption, header, rows, numbers, best)


def summary_frame(analysis: Analysis) -> pd.DataFrame:
    rows = [
        (method, metric, *estimate)
        for method, metrics in analysis.aggregates.items()
        for metric, estimate in metrics.items()
    ]
    return pd.DataFrame(rows, columns=["method", "metric", "estimate", "low", "high"])


def aggregates_table(analysis: Analysis) -> Table:
    numbers = summary_frame(analysis)
    digits = 1 if analysis.normalised_tasks else digits_for(numbers["estimate"])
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
        digits = digits_for(quantiles)
        rows.append(
            [
                task + (" (clipped rewards)" if summary["rewards_clipped"] else ""),
                *(f"{summary[key]:,}" for key in counts[:2]),
                spread(mean, std, digits),
                *(number(value, digits) for value in quantiles),
            ]
        )
    numbers = pd.DataFrame(
        [{"task": task} | {k: own[k] for k in counts + returns} for task, own in summaries.items()]
    )
    header = ["Task", "Episodes", "Steps", "Return", "Min", "Q25", "Median", "Q75", "Max"]
    caption = "The datasets, and the returns of their finished episodes."
    return Table("datasets", caption, header, rows, numbers)


def result_tables(analysis: Analysis) -> list[Table]:
    tables = [
        scores_table(analysis, when, normalised)
        for when, cells in analysis.moments.items()
        for normalised in (False, True)
        if (cells.references if normalised else analysis.methods)
    ]
    if analysis.aggregates:
        tables.append(aggregates_table(analysis))
    if analysis.improvements:
        tables.append(improvement_table(analysis))
    return tables
