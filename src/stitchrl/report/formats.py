"""A table as CSV, Markdown and LaTeX."""

from collections.abc import Callable

import pandas as pd

from stitchrl.report.tables import Table
from stitchrl.report.text import latex_text, markdown_text, spreadsheet_text


def to_csv(numbers: pd.DataFrame) -> str:
    labels = [name for name in ("method", "task", "baseline") if name in numbers]
    safe = numbers.assign(**{name: numbers[name].map(spreadsheet_text) for name in labels})
    return safe.to_csv(index=False, lineterminator="\n", float_format="%.10g")


def _cells(table: Table, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    return [
        [
            bold % escape(cell) if (r, c) in table.best else escape(cell)
            for c, cell in enumerate(row)
        ]
        for r, row in enumerate(table.rows)
    ]


def to_markdown(table: Table) -> str:
    rule = [":--", *["--:"] * (len(table.header) - 1)]
    rows = [list(map(markdown_text, table.header)), rule, *_cells(table, markdown_text, "**%s**")]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([markdown_text(table.caption), "", *lines, ""])


def to_latex(table: Table) -> str:
    """A float to `\\input`. It needs the booktabs package."""

    def line(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{latex_text(table.caption)}}}",
            rf"\label{{tab:{table.name}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            r"\toprule",
            line(list(map(latex_text, table.header))),
            r"\midrule",
            *map(line, _cells(table, latex_text, r"\textbf{%s}")),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    )
