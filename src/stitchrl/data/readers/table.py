"""A user's own log as a table with a row for each step: CSV or Parquet."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from stitchrl.data.log import Log
from stitchrl.data.options import DataOptions
from stitchrl.data.readers.ordering import order_episodes
from stitchrl.data.roles import TABLE_NAMES, assign_roles, looks_like_header
from stitchrl.delimited import Delimited
from stitchrl.errors import InputError
from stitchrl.limits import check_declared_size

# The field of a Log that each role fills.
FIELDS = {"reward": "rewards", "terminal": "terminals", "timeout": "timeouts"}
WORKERS = 2


class Parquet:
    """Parquet behind the interface of `Delimited`. A column may hold a vector in each row."""

    def __init__(self, path: Path | BinaryIO) -> None:
        self.file = pyarrow.parquet.ParquetFile(path)
        self.names = self.file.schema_arrow.names
        self.place = "row {}".format

    def rows_at_most(self) -> int:
        return self.file.metadata.num_rows

    def batches(self, numeric: Sequence[int]) -> Iterator[list[pa.Array]]:
        return (batch.columns for batch in self.file.iter_batches() if len(batch))

    def numbers(self, cells: pa.Array, column: int, first_row: int) -> np.ndarray:
        rows, name = len(cells), self.names[column]
        if hasattr(cells, "value_lengths"):
            lengths = pc.fill_null(cells.value_lengths(), -1).to_numpy()
            if len(ragged := np.flatnonzero((lengths != lengths[0]) | (lengths < 1))):
                raise InputError(
                    f"column '{name}', row {first_row + ragged[0]}: the list is missing, or not "
                    "as long as the others."
                )
            cells = cells.flatten()
        try:
            values = cells.cast(pa.float64(), safe=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise InputError(
                f"column '{name}' holds {cells.type}, not numbers. Store numbers there, or leave "
                f"it out with 'exclude: [{name}]'."
            ) from None
        return values.to_numpy(zero_copy_only=False).reshape(rows, -1)


Table = Delimited | Parquet


def _read_roles(
    table: Table, roles: dict[str, list[int]]
) -> tuple[dict[str, np.ndarray], dict[str, list[str]], pa.ChunkedArray | None]:
    """Each numeric role as one array, filled in place; their columns' names; the episode ids."""
    numeric = {role: columns for role, columns in roles.items() if role != "episode"}
    wanted = [column for columns in numeric.values() for column in columns]
    capacity = table.rows_at_most()
    check_declared_size(4 * capacity * len(wanted))
    arrays: dict[str, np.ndarray] = {}
    names: dict[str, list[str]] = {}

    def fill(cells: list[pa.Array], start: int) -> None:
        count = len(cells[0])
        for role, columns in numeric.items():
            parts = [table.numbers(cells[c], c, start).reshape(count, -1) for c in columns]
            widths = [part.shape[1] for part in parts]
            if not start:
                check_declared_size(4 * capacity * sum(widths))
                dtype = np.float64 if role == "step" else np.float32
                arrays[role] = np.empty((capacity, sum(widths)), dtype)
                names[role] = np.repeat([table.names[c] for c in columns], widths).tolist()
            if sum(widths) != len(names[role]):
                raise InputError(f"the {role} change in length at row {start}.")
            with np.errstate(over="ignore"):  # too large a number is refused later, as infinite
                np.concatenate(parts, axis=1, out=arrays[role][start : start + count])

    ids, rows = [], 0
    # Workers convert one block to numbers while the next is being split into cells.
    with ThreadPoolExecutor(WORKERS) as pool:
        filling: deque[Future[None]] = deque()
        for cells in table.batches(wanted):
            filling.append(pool.submit(fill, cells, rows))
            if not rows or len(filling) > WORKERS:  # the first block sets the arrays up
                filling.popleft().result()
            if "episode" in roles:
                text = cells[roles["episode"][0]].cast(pa.string())
                ids.append(pc.utf8_trim_whitespace(pc.fill_null(text, "")).dictionary_encode())
            rows += len(cells[0])
        for future in filling:
            future.result()
    if not rows:
        raise InputError("it has a header but no rows.")
    return (
        {role: a[:rows] for role, a in arrays.items()},
        names,
        pa.chunked_array(ids) if ids else None,
    )


def read_table(path: Path | BinaryIO, options: DataOptions, parquet: bool) -> Log:
    try:
        table: Table = (
            Parquet(path)
            if parquet or not isinstance(path, Path)
            else Delimited(path, lambda names: looks_like_header(names, options), options.decimal)
        )
        roles = assign_roles(table.names, TABLE_NAMES, options)
        arrays, names, ids = _read_roles(table, roles)
    except pa.ArrowException as error:
        raise OSError(error) from None

    steps = arrays.pop("step", None)
    log = Log(
        **{FIELDS.get(role, role): array for role, array in arrays.items()},  # type: ignore[arg-type]
        typed_actions=isinstance(table, Parquet) and _holds_floats(table, roles["actions"][0]),
        columns={FIELDS.get(role, role): each for role, each in names.items()},
        place=table.place,
    )
    used = {index for columns in roles.values() for index in columns}
    if unused := [name for i, name in enumerate(table.names) if name and i not in used]:
        log.notes.append(f"Columns that are not used: {', '.join(unused[:30])}.")
    return order_episodes(log, ids, steps, goals=options.episodes_end_at == "timeouts")


def _holds_floats(table: Parquet, column: int) -> bool:
    kind = table.file.schema_arrow.types[column]
    return pa.types.is_floating(getattr(kind, "value_type", kind))
