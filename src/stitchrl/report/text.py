"""Users' labels, written so that they stay text in each kind of output."""

import re

from stitchrl.files import digest

_FORMULA_START = re.compile(r"'*[=+\-@]")
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's closing \\, these two would be read as its options
    "*": "{*}",
    "†": r"\dag{}",
    "–": "--",
    "±": r"$\pm$",
    "−": "$-$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{
        letter: f"$\\{name}$"
        for letter, name in zip(
            "αβγδεηθκλμπρστφω",
            "alpha beta gamma delta epsilon eta theta kappa lambda mu pi rho sigma tau phi "  # noqa: SIM905
            "omega".split(),
            strict=True,
        )
    },
}


def spreadsheet_text(label: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the label as a formula."""
    return f"'{label}" if _FORMULA_START.match(label) else label


def from_spreadsheet_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA_START.match(cell) else cell


def file_name(label: str) -> str:
    """The label itself where that is safe as a name. An altered one ends in its hash."""
    safe = re.sub(r"[^\w+=,. -]|^[. -]|[. ]$", "_", label)[:60]
    return label if safe == label else f"{safe}-{digest(label)[:6]}"


def latex_text(label: str) -> str:
    return "".join(_LATEX.get(char, char) for char in label)


def markdown_text(label: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", label)
