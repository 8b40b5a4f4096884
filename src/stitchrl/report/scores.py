"""Reads a table of scores, ours or anyone's."""

from pathlib import Path

import numpy as np
import pandas as pd

from stitchrl.delimited import Delimited, plain_name
from stitchrl.errors import InputError, about, suggest
from stitchrl.report.text import from_spreadsheet_text

RUN = ["method", "task", "seed"]
REQUIRED = (*RUN, "step", "return")
CHOICES = {"kind": ("rollout", "estimate"), "status": ("ok", "failed", "shortened")}
OTHER_NAMES = {"agent": "method", "dataset": "task"}


def _column_names(cells: list[str]) -> list[str]:
    names = [plain_name(cell) for cell in cells]
    return [name if OTHER_NAMES.get(name, name) in names else OTHER_NAMES[name] for name in names]


def _find_columns(table: Delimited) -> dict[str, int]:
    names = _column_names(table.names)
    for name in (*REQUIRED, *CHOICES):
        if names.count(name) > 1:
            raise InputError(f"line {table.header_line}: two columns are named '{name}'. Keep one.")
        if name in REQUIRED and name not in names:
            raise InputError(
                f"line {table.header_line}: no column is named '{name}'; it has "
                f"{', '.join(table.names[:30])}. The table needs {', '.join(REQUIRED)}."
            )
    return {name: names.index(name) for name in (*REQUIRED, *CHOICES) if name in names}


def _read(table: Delimited) -> pd.DataFrame:
    columns, parts, rows = _find_columns(table), [], 0
    for cells in table.batches([columns["return"], columns["step"]]):
        part = pd.DataFrame(
            {name: cells[index].to_pandas().str.strip() for name, index in columns.items()}
        )
        part["step_text"] = part["step"]
        for name in ("step", "return"):
            part[name] = table.numbers(cells[columns[name]], columns[name], rows)
        parts.append(part)
        rows += len(part)
    empty = pd.DataFrame({name: [] for name in (*columns, "step_text")}, dtype=str)
    return (
        pd.concat(parts, ignore_index=True)
        if parts
        else empty.astype({"step": int, "return": float})
    )


def _respelt(scores: pd.DataFrame, name: str) -> pd.Series:
    """Rows that a slip of case would split off. Two labels that share a score are meant as two."""
    plain = scores[name].str.normalize("NFKC").str.casefold().str.rstrip(".")
    meant = plain[scores.assign(**{name: plain}).duplicated([*RUN, "step"])]
    return (scores[name] != scores[name].groupby(plain).transform("first")) & ~plain.isin(meant)


def _tidy(scores: pd.DataFrame, table: Delimited) -> pd.DataFrame:
    def refuse(wrong: pd.Series, problem: str) -> None:
        if wrong.any():
            row = int(wrong.to_numpy().argmax())
            raise InputError(f"{table.place(row)}: {problem.format(**scores.iloc[row])}")

    for name, choices in CHOICES.items():
        scores[name] = (
            scores[name].str.lower().replace("", choices[0]) if name in scores else choices[0]
        )
        refuse(~scores[name].isin(choices), f"'{{{name}}}' is no {name}. {suggest('', choices)}")
    for name in RUN:
        refuse(scores[name] == "", f"the {name} is empty. Fill it in on every row.")
    for name in ("method", "task"):
        scores[name] = scores[name].map(from_spreadsheet_text).astype(str)
        refuse(scores[name].str.contains(r"[\x00-\x1f]"), f"the {name} holds a control character.")
        refuse(
            _respelt(scores, name),
            f"the {name} '{{{name}}}' is spelt another way on an earlier line. Use one spelling.",
        )
    scores["seed"] = scores["seed"].str.replace(r"^(\d+)[.,]0{1,2}$", r"\1", regex=True)

    grouped = scores["step_text"].str.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}")
    whole = (scores["step"] >= 0) & (scores["step"] < 2**53) & (scores["step"] % 1 == 0)
    refuse(
        grouped | ~whole, "the step '{step_text}' is not a plain whole number. Write digits only."
    )
    refuse(
        ~np.isfinite(scores["return"]) & (scores["status"] != "failed"),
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
    return scores.drop(columns="step_text").astype({"step": np.int64})


def read_scores(path: Path, decimal: str | None = None) -> pd.DataFrame:
    """Columns: method, task, seed (text), step, return (NaN where a run failed), kind, status."""
    with about(path):
        if not path.is_file():
            raise InputError("there is no such file.")
        table = Delimited(path, lambda cells: set(REQUIRED) <= set(_column_names(cells)), decimal)
        return _tidy(_read(table), table)
