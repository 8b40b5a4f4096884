"""CSV as people and spreadsheets save it. Logs and score tables are both read through here."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stitchrl.errors import InputError
from stitchrl.limits import TABLE_COLUMNS

SEPARATORS = (",", ";", "\t", "|")
HEADER_WITHIN = 100  # lines
BLOCK_BYTES = 2**21
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_MISSING = ["", "na", "n/a", "#n/a", "null", "none"]
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER_LIKE = re.compile(r"[\d\s.,'+−eE-]+")
_NOT_UTF8 = "it is not UTF-8 text. Save it as 'CSV UTF-8'."


def plain_name(name: str) -> str:
    """A column's name without its letter case and spacing, or the '#' that NumPy writes."""
    return re.sub(r"[\s_-]+", "_", name.strip().lstrip("#").strip().casefold())


class Delimited:
    """A table in text. Its header is the first line on which `is_header` knows enough names."""

    def __init__(
        self, path: Path, is_header: Callable[[list[str]], bool], decimal: str | None = None
    ) -> None:
        self.path = path
        self.decimal = decimal
        try:
            with self._text() as text:
                lines = [text.readline(BLOCK_BYTES) for _ in range(HEADER_WITHIN)]
        except UnicodeDecodeError:
            raise InputError(_NOT_UTF8) from None
        splits = [max((_split(line, each) for each in SEPARATORS), key=_width) for line in lines]
        if not any(any(cells) for _, cells in splits):
            raise InputError("it is empty.")
        # With no line that fits, the widest stands in, so that the caller can say what it lacks.
        widest = max(range(len(splits)), key=lambda index: _width(splits[index]))
        index = next((i for i, (_, cells) in enumerate(splits) if is_header(cells)), widest)
        self.separator, self.names = splits[index]
        self.header_line = index + 1
        self._start = len("".join(lines[: self.header_line]).encode())
        if len(self.names) == 1:
            raise InputError("no line has columns. Separate them by ',', ';', '|' or tabs.")
        if len(self.names) > TABLE_COLUMNS:
            raise InputError(f"it has {len(self.names):,} columns; the limit is {TABLE_COLUMNS:,}.")

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.input_stream(self.path), encoding="utf-8", newline="")

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not blank, with their line numbers. Slow: for messages only."""
        with self._text() as text:
            reader = csv.reader(islice(text, self.header_line, None), delimiter=self.separator)
            line = self.header_line + 1
            try:
                for cells in reader:
                    if "".join(cells).strip():
                        yield line, cells
                    line = self.header_line + reader.line_num + 1
            except csv.Error:
                raise InputError(f"line {line}: a cell never ends. Close its quote.") from None
            except UnicodeDecodeError:
                raise InputError(_NOT_UTF8) from None

    def place(self, row: int) -> str:
        line, _ = next(islice(self._records(), row, None))
        return f"line {line} (row {row})"

    def rows_at_most(self) -> int:
        lines = 1
        with pa.input_stream(self.path) as stream:
            while block := stream.read(BLOCK_BYTES):
                feeds = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))
                lines += int(feeds) or block.count(b"\r") + 1
        return lines

    def batches(self, numeric: Sequence[int]) -> Iterator[list[pa.Array]]:
        """Every column as text, a block of rows at a time. `numeric` show the decimal mark."""
        rows = 0
        try:
            for columns in self._blocks():
                self._refuse_open_quotes(columns, rows)
                rows += len(columns[0])
                if self.decimal is None:
                    self.decimal = self._find_decimal(columns, numeric)
                yield columns
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                raise InputError(_NOT_UTF8) from None
            for line, cells in self._records():
                if len(cells) != len(self.names):
                    raise InputError(
                        f"line {line} has {len(cells)} cells, but the header on line "
                        f"{self.header_line} has {len(self.names)}. Mend or remove that line."
                    ) from None
            if "Empty CSV" not in str(error):
                raise InputError(f"it is not a readable table ({error}).") from None

    def _blocks(self) -> Iterator[list[pa.Array]]:
        names = [str(index) for index in range(len(self.names))]
        blank = f" \t{self.separator}"
        with pa.input_stream(self.path) as stream:
            stream.read(self._start)
            for batch in pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(column_names=names, block_size=BLOCK_BYTES),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            ):
                empty = _is_blank(batch.column(0))
                if empty.true_count:
                    for column in batch.columns[1:]:
                        empty = pc.and_(empty, _is_blank(column))
                    batch = batch.filter(pc.invert(empty))
                if len(batch):
                    yield batch.columns

    def _refuse_open_quotes(self, columns: list[pa.Array], first_row: int) -> None:
        """A quote that is never closed takes the following rows for one cell's text."""
        for name, cells in zip(self.names, columns, strict=True):
            text = cells.buffers()[2].to_pybytes()
            if b"\n" not in text and b"\r" not in text:
                continue
            for row, cell in enumerate(cells.to_pylist()):
                later_lines = cell.splitlines()[1:]
                if any(line.count(self.separator) >= len(self.names) - 1 for line in later_lines):
                    raise InputError(
                        f"column '{name}', row {first_row + row}: the quote before "
                        f"{cell.splitlines()[0][:40]!r} is not closed on its line. Remove it."
                    )

    def _find_decimal(self, columns: list[pa.Array], numeric: Sequence[int]) -> str:
        """The first number that can be read only one way decides for the whole file."""
        doubtful = None
        for index in numeric:
            for row, cell in enumerate(columns[index].to_pylist()):
                if (marks := re.findall("[.,]", cell)) and _NUMBER_LIKE.fullmatch(cell):
                    if not _MAYBE_THOUSANDS.fullmatch(cell.strip()):
                        return marks[-1]
                    doubtful = doubtful or (row, cell, marks[0])
        if not doubtful:
            return "."
        row, cell, mark = doubtful
        if mark == ("," if self.separator == ";" else "."):
            return mark
        raise InputError(
            f"{self.place(row)}: in '{cell}', '{mark}' may mark decimals or thousands. "
            "Set 'decimal' to the file's decimal mark, and remove any thousands separators."
        )

    def numbers(self, cells: pa.Array, column: int, first_row: int) -> np.ndarray:
        """A column as float64, with NaN where a cell is empty and 1 or 0 for true or false."""
        try:
            return self._cast(cells)
        except pa.ArrowInvalid:
            tidy = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), "−", "-")
        words = pa.array([*_WORDS, *_MISSING])
        meanings = pa.array([*_WORDS.values(), *["nan"] * len(_MISSING)])
        tidy = pc.coalesce(meanings.take(pc.index_in(tidy, words)), tidy)
        try:
            return self._cast(tidy)
        except pa.ArrowInvalid:
            row = next(row for row in range(len(tidy)) if not self._is_number(tidy[row : row + 1]))
        cell = cells[row].as_py()[:60]
        mend = (
            "Give each number a column of its own, with no unit, and write choices as ids from 0."
        )
        if _NUMBER_LIKE.fullmatch(cell):
            mend = (
                f"Use '{self.decimal}' as the decimal mark throughout, and no thousands separator."
            )
        raise InputError(
            f"column '{self.names[column]}', {self.place(first_row + row)}: "
            f"'{cell}' is not a number. {mend}"
        )

    def _cast(self, cells: pa.Array) -> np.ndarray:
        if self.decimal == ",":
            # Swapping the marks makes a point, which would be a thousands separator, unreadable.
            validity, offsets, text = cells.buffers()
            swapped = pa.py_buffer(text.to_pybytes().translate(bytes.maketrans(b",.", b".,")))
            buffers = [validity, offsets, swapped]
            cells = pa.Array.from_buffers(cells.type, len(cells), buffers, offset=cells.offset)
        return cells.cast(pa.float64()).to_numpy()

    def _is_number(self, cell: pa.Array) -> bool:
        try:
            self._cast(cell)
        except pa.ArrowInvalid:
            return False
        return True


def _split(line: str, separator: str) -> tuple[str, list[str]]:
    try:
        cells = next(csv.reader([line.removeprefix("\ufeff")], delimiter=separator), [])
    except csv.Error:
        cells = [line[:80]]
    return separator, [cell.strip().strip('"') for cell in cells]


def _width(split: tuple[str, list[str]]) -> int:
    return len(split[1])


def _is_blank(cells: pa.Array) -> pa.Array:
    return pc.equal(pc.utf8_trim_whitespace(cells), "")
