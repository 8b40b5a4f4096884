"""Reads a table of scores, ours or anyone's."""

from pathlib import Path

import numpy as np
import pandas as pd

from stitchrl.errors import about, suggest
from stitchrl.report.sheet import Sheet, plain_labels

RUN = ["method", "task", "seed"]
REQUIRED = (*RUN, "step", "return")
VALUES = ["predicted_value", "true_value"]
CHOICES = {"kind": ("rollout", "estimate"), "status": ("ok", "failed", "shortened", "unfinished")}


def _respelt(scores: pd.DataFrame, name: str) -> pd.Series:
    """Rows that a slip of case would split off. Two labels that share a score are meant as two."""
    plain = plain_labels(scores[name])
    meant = plain[scores.assign(**{name: plain}).duplicated([*RUN, "step"])]
    return (scores[name] != scores[name].groupby(plain).transform("first")) & ~plain.isin(meant)


def _tidy(sheet: Sheet) -> pd.DataFrame:
    scores, refuse = sheet.rows, sheet.refuse
    for name, choices in CHOICES.items():
        scores[name] = (
            scores[name].str.lower().replace("", choices[0]) if name in scores else choices[0]
        )
        refuse(~scores[name].isin(choices), f"'{{{name}}}' is no {name}. {suggest('', choices)}")
    refuse(scores["seed"] == "", "the seed is empty. Fill it in on every row.")
    for name in ("method", "task"):
        refuse(
            _respelt(scores, name),
            f"the {name} '{{{name}}}' is spelt another way on an earlier line. Use one spelling.",
        )
    scores["seed"] = scores["seed"].str.replace(r"^(\d+)[.,]0{1,2}$", r"\1", regex=True)

    refuse(
        ~np.isfinite(scores["return"]) & ~scores["status"].isin(["failed", "unfinished"]),
        "the return is missing or not finite. Fill it in, or give the row the status 'failed'.",
    )
    refuse(
        scores.duplicated([*RUN, "step"]),
        "'{method}' on '{task}' already has a score for seed {seed} at step {step_text}. "
        "Keep one row for each, with the mean over its episodes.",
    )
    refuse(
        scores["kind"] != scores.groupby("task")["kind"].transform("first"),
        "'{task}' has both rollouts and estimates, which are on different scales. "
        "Give the estimates a task name of their own.",
    )
    scores["return"] = scores["return"].where(np.isfinite(scores["return"]))
    for name in VALUES:
        scores[name] = scores[name].where(np.isfinite(scores[name])) if name in scores else np.nan
    return scores.drop(columns="step_text")


def read_scores(path: Path, decimal: str | None = None) -> pd.DataFrame:
    """Columns: method, task, seed (text), step, return (NaN if failed), CHOICES and VALUES."""
    with about(path):
        return _tidy(Sheet(path, REQUIRED, [*CHOICES, *VALUES], ["return", *VALUES], decimal))
