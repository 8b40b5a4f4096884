"""Reads a table of published scores: means over seeds, without the seeds."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from stitchrl.errors import InputError, about
from stitchrl.report.sheet import Sheet, plain_labels
from stitchrl.study.layout import Layout, PublishedScore

STEP_LIKE = re.compile("step|update|epoch|iter|frame|time", re.IGNORECASE)
CELL = ["method", "task", "step"]


def _as_in_study(found: pd.Series, names: Collection[str]) -> pd.Series:
    """The study's spelling of each name, whatever its case. Missing where the study has none."""
    own = pd.Series(list(names), dtype=str)
    by_plain = own.set_axis(plain_labels(own))
    by_plain = by_plain[~by_plain.index.duplicated(keep=False)]
    return found.where(found.isin(own), plain_labels(found).map(by_plain))


def _labels(rows: pd.DataFrame, layout: Layout) -> pd.Series:
    """In a table that the study declares too, a row goes by its caption there."""
    labels = _as_in_study(rows["method"], layout.methods)
    for name, table in layout.tables.items() if "table" in rows else ():
        label_of = {caption: label for label, caption in (table.captions or {}).items()}
        captioned = _as_in_study(rows["method"], label_of).map(label_of)
        here = plain_labels(rows["table"]) == name.casefold()
        labels = labels.mask(here & captioned.notna(), captioned)
    return labels


def _as_returns(scores: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    for task in scores["task"].unique():
        if not (reference := layout.references[task]):
            raise InputError(f"its scores are normalised, so '{task}' needs a 'reference'.")
        own, unit = scores["task"] == task, (reference.expert - reference.random) / 100
        scores.loc[own, "mean"] = reference.random + unit * scores["mean"]
        scores.loc[own, "std"] = abs(unit) * scores["std"]
    return scores


def read_published(
    path: Path, layout: Layout, decimal: str | None, normalised: bool = False
) -> tuple[PublishedScore, ...]:
    """The scores of the study's methods on its tasks. The file may hold others too."""
    with about(path):
        sheet = Sheet(
            path,
            ["method", "task", "mean"],
            ["step", "std", "table", "version"],
            ["mean", "std"],
            decimal,
        )
        for name in () if sheet.has_steps else filter(STEP_LIKE.search, sheet.table.names):
            raise InputError(f"no column is named 'step'. Rename '{name}' to that, or remove it.")
        rows = sheet.rows
        std = rows["std"] if "std" in rows else pd.Series(np.nan, rows.index)
        sheet.refuse(
            ~np.isfinite(rows["mean"]), "the mean is missing. Fill it in or remove the row."
        )
        sheet.refuse((std < 0) | np.isinf(std), "the std must be 0 or more, or empty.")
        own = rows.assign(
            method=_labels(rows, layout),
            task=_as_in_study(rows["task"], layout.references),
            std=std,
            version=rows.get("version", ""),
        )[[*CELL, "mean", "std", "version"]]
        sheet.refuse(own["version"].str.contains(r"[\x00-\x1f]"), "the version must be one line.")
        used = own[CELL].notna().all(axis=1) & ~own.duplicated()
        sheet.refuse(
            used & own.duplicated([*CELL, "version"]),
            "'{method}' on '{task}' has another score at step {step_text} on an earlier line. "
            "Keep one, or tell them apart by 'table' and that table's 'captions'.",
        )
        if not used.any():
            raise InputError(
                "no row has both a method and a task of this study. Use the study's labels, such "
                f"as '{layout.methods[0]}' on '{next(iter(layout.references))}'."
            )
        scores = _as_returns(own[used].copy(), layout) if normalised else own[used]
    return tuple(
        PublishedScore(method, task, int(step), mean, None if np.isnan(std) else std, version)
        for method, task, step, mean, std, version in scores.itertuples(index=False)
    )
