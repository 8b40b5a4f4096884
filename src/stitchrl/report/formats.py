"""A table as CSV, Markdown and LaTeX."""

from collections.abc import Callable

import pandas as pd

from stitchrl.report.tables import Table
from stitchrl.report.text import latex_text, markdown_text, spreadsheet_text

USERS_TEXT = ("method", "task", "baseline", "published_task", "version", "state", "action", "note")


def to_csv(numbers: pd.DataFrame) -> str:
    labels = [name for name in USERS_TEXT if name in numbers]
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
    rows = [list(map(markdown_text, table.header)), rule]
    for index, cells in enumerate(_cells(table, markdown_text, "**%s**")):
        if index in table.headings:
            rows.append([f"*{markdown_text(table.headings[index])}*", *[""] * (len(cells) - 1)])
        rows.append(cells)
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join(
        [markdown_text(f"Table {table.name}. " * table.numbered + table.caption), "", *lines, ""]
    )


def to_latex(table: Table) -> str:
    """A float to `\\input`. It needs the booktabs package."""

    def line(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    body = []
    for index, cells in enumerate(_cells(table, latex_text, r"\textbf{%s}")):
        if index in table.headings:
            heading = rf"\emph{{{latex_text(table.headings[index])}}}"
            body += [r"\midrule"] * (index > 0) + [
                line([rf"\multicolumn{{{len(cells)}}}{{l}}{{{heading}}}"])
            ]
        body.append(line(cells))
    own_number = [
        rf"\renewcommand{{\thetable}}{{{latex_text(table.name)}}}",
        r"\footnotesize\setlength{\tabcolsep}{3pt}",
    ]
    return "\n".join(
        [
            r"\begin{table}",
            *own_number * table.numbered,
            r"\centering",
            rf"\caption{{{latex_text(table.caption)}}}",
            rf"\label{{tab:{table.name}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            r"\toprule",
            line(list(map(latex_text, table.header))),
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    )
