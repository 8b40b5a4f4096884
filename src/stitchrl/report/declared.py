"""The tables that a study declares, and the one that sets published scores beside ours."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from stitchrl.report.cells import CELL, Cells, on_other_data, published_cells, published_rows
from stitchrl.report.tables import (
    MOMENTS,
    NONE,
    Table,
    digits_for,
    number,
    score_block,
    shortfall,
    spread,
    steps_of,
)
from stitchrl.study.layout import DeclaredTable, Layout

MEAN = "Mean"


def _numbers(declared: DeclaredTable, cells: Cells) -> pd.DataFrame:
    """A row for each cell, and one with the task `Mean` for each method's normalised scores."""
    rows = cells.rows[cells.rows["method"].isin(declared.methods)]
    order = {name: index for index, name in enumerate(declared.methods)}
    if declared.show != "returns":
        rows = rows.assign(score=cells.normalised["mean"])
        overall = cells.mean_scores(declared.methods)
        steps = rows.groupby("method")["step"].max()
        means = pd.DataFrame({"task": MEAN, "step": steps, "score": overall})
        rows = pd.concat([rows, means.rename_axis("method").reset_index()])
        rows = rows.astype({name: "Int64" for name in ("step", "runs", "of") if name in rows})
    if declared.show == "normalised":
        rows = rows.drop(columns=["mean", "std"])
    rows = rows.sort_values("method", key=lambda labels: labels.map(order), kind="stable")
    return rows.assign(method=rows["method"].map(declared.caption_of))


def declared_table(name: str, declared: DeclaredTable, moments: Mapping[str, Cells]) -> Table:
    scales = {"returns": [False], "normalised": [True], "both": [False, True]}[declared.show]
    tasks = moments["final"].tasks
    header = ["Method", *tasks, *[MEAN] * (True in scales)]
    numbers = [_numbers(declared, moments[when]).assign(at=when) for when in declared.at]
    table = Table(name, "", header, [], pd.concat(numbers), numbered=True)
    for normalised in scales:
        for when in declared.at:
            cells = moments[when]
            methods = declared.methods
            if normalised and declared.show == "both" and cells.anchors:  # always 0 and 100
                methods = tuple(m for m in methods if m not in vars(cells.anchors).values())
            rows, best = score_block(cells, methods, tasks, normalised, not normalised)
            steps = steps_of(cells.rows[cells.rows["method"].isin(declared.methods)])
            heading = f"{'Normalised score' if normalised else 'Return'} at {MOMENTS[when]}{steps}"
            rows = [[declared.caption_of(label), *rest] for label, *rest in rows]
            if rows:
                table.add_block(heading, rows, best)

    sentences = []
    if False in scales:
        sentences.append("Returns are the mean ± standard deviation over seeds.")
    if True in scales and (anchors := moments["final"].anchors):
        sentences.append(
            f"A score of 0 is {anchors.random} and 100 is {anchors.expert}, at the same moment."
        )
    if True in scales and any(len(moments[when].references) < len(tasks) for when in declared.at):
        sentences.append("A task that has no scale is left out of the mean.")
    table.caption = declared.introduce(" ".join(sentences))
    return table


def _paired(
    moments: Mapping[str, Cells], layout: Layout, stands_for: Mapping[str, str]
) -> pd.DataFrame:
    """Each of our cells beside the published one of the same step, or else of the same moment."""
    every_step, same_moment = published_rows(layout), published_cells(layout)
    parts = []
    for when, cells in moments.items():
        ours = cells.rows.assign(
            at=when, published_task=cells.rows["task"].replace(dict(stands_for))
        )
        keys = pd.MultiIndex.from_arrays([ours["method"], ours["published_task"], ours["step"]])
        exact = every_step.set_index([*CELL, "step"], drop=False).reindex(keys)
        near = same_moment[when].rows.set_index(CELL).reindex(keys.droplevel(2))
        for column in ("step", "mean", "std"):
            values = exact[column].to_numpy(float), near[column].to_numpy(float)
            ours[f"published_{column}"] = np.where(exact["mean"].notna(), *values)
        parts.append(ours.dropna(subset="published_mean"))
    return pd.concat(parts).astype({"published_step": "Int64"})


def beside_published(
    moments: Mapping[str, Cells], layout: Layout, stands_for: Mapping[str, str]
) -> Table:
    versions = list(dict.fromkeys(score.version for score in layout.published))
    parts = []
    for version in versions:
        own_scores = tuple(score for score in layout.published if score.version == version)
        paired = _paired(moments, replace(layout, published=own_scores), stands_for)
        parts.append(paired.assign(version=version) if any(versions) else paired)
    numbers = pd.concat(parts, ignore_index=True)
    if len(versions) > 1:
        order = {method: index for index, method in enumerate(layout.methods)}
        numbers = numbers.sort_values("method", key=lambda own: own.map(order), kind="stable")
    normalised = layout.published_scale == "normalised"
    for task, reference in layout.references.items() if normalised else ():
        own = numbers["published_task"] == task
        for side in ("", "published_") if reference else ():
            assert reference
            numbers.loc[own, f"{side}mean"] = reference.score(numbers[f"{side}mean"])
            shifted = reference.random + numbers[f"{side}std"]
            numbers.loc[own, f"{side}std"] = reference.score(shifted).abs()
    noise = np.sqrt(np.square(numbers[["std", "published_std"]]).mean(axis=1))
    numbers["difference"] = numbers["mean"] - numbers["published_mean"]
    if any(versions):
        other = list(map(on_other_data, numbers["published_task"], numbers["version"]))
        numbers["difference"] = numbers["difference"].mask(np.array(other, dtype=bool))
    numbers["in_seed_noise"] = numbers["difference"] / noise.where(noise > 0)

    caption = (
        f"Our {'normalised scores' if normalised else 'returns'} beside those published in "
        f"{layout.source}: mean ± standard deviation over seeds. "
        "The difference is ours minus theirs, in units of seed noise: the root mean square "
        "of the two standard deviations, or the only one that is known."
    )
    if any(versions):
        caption += " Another version of a dataset is other data, so no difference is taken from it."
    compared = set(numbers["method"])
    if lacking := [method for method in layout.methods if method not in compared]:
        caption += f" Nothing is published for {'; '.join(lacking)}."
    header = ["Method", "Step", "Ours", "Published step", "Published", "Difference"]
    header += ["Published on"] * any(versions)
    table = Table("beside_published", caption, header, [], numbers)
    for (when, task, theirs), own in numbers.groupby(["at", "task", "published_task"], sort=False):
        digits = digits_for(own[["mean", "published_mean"]])
        rows = [
            [
                cell.method,
                NONE if pd.isna(cell.step) else f"{cell.step:,}",
                spread(cell.mean, cell.std, digits) + shortfall(cell),
                f"{cell.published_step:,}" if cell.published_step else NONE,
                spread(cell.published_mean, cell.published_std, digits),
                number(cell.in_seed_noise, 1),
                *([cell.version] if any(versions) else []),
            ]
            for cell in own.itertuples()
        ]
        beside = f", beside {theirs}" if theirs != task else ""
        table.add_block(f"{task} at {MOMENTS[when]}{beside}", rows)
    return table
