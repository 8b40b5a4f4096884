"""What the readers of score tables share: labels and steps as people type them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from stitchrl.delimited import Delimited, plain_name
from stitchrl.errors import InputError
from stitchrl.report.text import from_spreadsheet_text

OTHER_NAMES = {"agent": "method", "dataset": "task"}


def _column_names(cells: list[str]) -> list[str]:
    names = [plain_name(cell) for cell in cells]
    return [name if OTHER_NAMES.get(name, name) in names else OTHER_NAMES[name] for name in names]


def plain_labels(labels: pd.Series) -> pd.Series:
    return labels.str.normalize("NFKC").str.casefold().str.rstrip(".")


class Sheet:
    """A CSV with a method, a task and a step on each row. Columns not in `numeric` are text."""

    def __init__(
        self,
        path: Path,
        required: Sequence[str],
        optional: Sequence[str],
        numeric: Sequence[str],
        decimal: str | None,
    ) -> None:
        if not path.is_file():
            raise InputError("there is no such file.")
        self.table = Delimited(
            path, lambda cells: set(required) <= set(_column_names(cells)), decimal
        )
        columns = self._find_columns(required, optional)
        self.rows = self._read(columns, [name for name in (*numeric, "step") if name in columns])
        self.has_steps = "step" in columns
        if not self.has_steps:
            self.rows = self.rows.assign(step=0, step_text="0")
        self._check_labels_and_steps()

    def _find_columns(self, required: Sequence[str], optional: Sequence[str]) -> dict[str, int]:
        names, line = _column_names(self.table.names), self.table.header_line
        for name in (*required, *optional):
            if names.count(name) > 1:
                raise InputError(f"line {line}: two columns are named '{name}'. Keep one.")
            if name in required and name not in names:
                raise InputError(
                    f"line {line}: no column is named '{name}'; it has "
                    f"{', '.join(self.table.names[:30])}. The table needs {', '.join(required)}."
                )
        return {name: names.index(name) for name in (*required, *optional) if name in names}

    def _read(self, columns: dict[str, int], numeric: list[str]) -> pd.DataFrame:
        parts, rows = [], 0
        for cells in self.table.batches([columns[name] for name in numeric]):
            part = pd.DataFrame(
                {name: cells[index].to_pandas().str.strip() for name, index in columns.items()}
            )
            part["step_text"] = part.get("step", "")
            for name in numeric:
                part[name] = self.table.numbers(cells[columns[name]], columns[name], rows)
            parts.append(part)
            rows += len(part)
        if parts:
            return pd.concat(parts, ignore_index=True)
        empty = pd.DataFrame({name: [] for name in (*columns, "step_text")}, dtype=str)
        return empty.astype(dict.fromkeys(numeric, float))

    def refuse(self, wrong: pd.Series, problem: str) -> None:
        """`problem` may name the first wrong row's cells, as in `{method}`."""
        if wrong.any():
            row = int(wrong.to_numpy().argmax())
            raise InputError(f"{self.table.place(row)}: {problem.format(**self.rows.iloc[row])}")

    def _check_labels_and_steps(self) -> None:
        rows = self.rows
        for name in ("method", "task"):
            self.refuse(rows[name] == "", f"the {name} is empty. Fill it in on every row.")
            rows[name] = rows[name].map(from_spreadsheet_text).astype(str)
            self.refuse(
                rows[name].str.contains(r"[\x00-\x1f]"), f"the {name} holds a control character."
            )
        grouped = rows["step_text"].str.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}")
        whole = (rows["step"] >= 0) & (rows["step"] < 2**53) & (rows["step"] % 1 == 0)
        self.refuse(
            grouped | ~whole,
            "the step '{step_text}' is not a plain whole number. Write digits only.",
        )
        rows["step"] = rows["step"].astype(np.int64)
