"""Which rows of a file are its title, its header and its totals, and which are customers.

Names are public, so a customer must never become the header. Other rows may therefore get a
file refused, but they never choose between two ways of reading it.
"""

import unicodedata
import warnings
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthlake.columns import types
from synthlake.columns.parsing import is_value, matches
from synthlake.config import CsvSettings
from synthlake.errors import DataError, SynthlakeWarning

TOP_ROWS = 200  # in which a file's layout is looked for
EVIDENCE_CELLS = 10 * TOP_ROWS  # of a column: enough for its labels to come again, and quick
MOST = 0.9  # of a column's cells, which must be unlike a name for it to count as evidence
PADDING = " \t\r\n\0\u00a0\u3000"
UNIT = r"[-$€£¥￥%円]|[(（\[]\D{1,12}[)）\]]"
TOTAL = r"((grand|sub)[ -]?)?totals?:?|sum:?|[総合小]?[ 　]*合?計"

type Column = pa.Array | pa.ChunkedArray


def count_titles(records: Sequence[Sequence[str]], settings: CsvSettings) -> int:
    """How many of a file's first records lie above its table, empty ones included."""
    filled = [[i for i, cell in enumerate(cells) if cell.strip(PADDING)] for cells in records]
    for row, places in enumerate(filled):
        if not places:
            continue
        if settings.skip is not None:
            return row
        if _has_header(settings):
            # It takes two rows to show that the table is wider than this line, not one.
            below = sorted(other[-1] + 1 for other in filled[row + 1 :] if other)
            span = max([places[-1] + 1, *below[-2:-1]])
            is_title = len(places) <= span / 2 and places != list(range(1, span))
        else:  # any row that has the fields may be a customer's, however few it fills
            is_title = len(records[row]) == 1 and max(map(len, records)) > 1
        if not is_title:
            return row
    return 0


def table_of(
    path: Path, cells: Sequence[Column], settings: CsvSettings, above: Sequence[Sequence[str]]
) -> pa.Table:
    """The customers' rows under their columns' names. `above` is what `count_titles` found."""
    columns = [cleaned(column) for column in cells]
    titles = sum(bool("".join(record).strip(PADDING)) for record in above)
    has_header = _has_header(settings)
    top = [column[0].as_py() or "" for column in columns]
    rows = pa.table(columns, names=[f"c{index}" for index in range(len(columns))])
    first = (settings.skip or 0) + len(above) + 1
    rows = _customers(path, rows.slice(has_header), first + has_header, settings.totals)
    # Under a title, the header is where we take it to be, which --header alone does not confirm.
    if has_header and (titles or not settings.header):
        _require_header(path, top, rows, first, bool(titles))
    if titles:
        message = f"The table in {path} starts in row {first}. What is above it was left out."
        warnings.warn(message, SynthlakeWarning, stacklevel=2)
    if settings.names is not None:
        if not len(set(settings.names)) == len(settings.names) == len(top):
            raise DataError(f"{path} has {len(top)} columns. Give each its own in `csv.names`.")
        return rows.rename_columns(settings.names)
    if not has_header:
        return rows.rename_columns(_distinct([""] * len(top)))
    while top and not top[-1]:  # spreadsheets add empty columns
        top.pop()
        if rows[len(top)].null_count < len(rows):
            raise DataError(
                f"Column {len(top) + 1} of {path} has values but no name. Name it in the header, "
                "or list every column in `csv.names` and pass --header."
            )
    return rows.select(range(len(top))).rename_columns(_distinct(top))


def cleaned(column: Column) -> pa.Array:
    """Cells without padding and with accents spelt one way. An empty one is null."""
    text = pc.utf8_trim(types.joined(column), PADDING)
    if pc.string_is_ascii(text).false_count:
        coded = text.dictionary_encode()  # Arrow's own NFC takes accents apart
        values = [unicodedata.normalize("NFC", value) for value in coded.dictionary.to_pylist()]
        text = pa.array(values, pa.string()).take(coded.indices)
    empty = pc.equal(text, "")
    return pc.if_else(empty, None, text) if empty.true_count else text


def _has_header(settings: CsvSettings) -> bool:
    return settings.names is None if settings.header is None else settings.header


def _customers(path: Path, rows: pa.Table, first: int, totals: bool | None) -> pa.Table:
    """Without empty rows, rows of units and totals. Each row is judged by its own cells alone."""
    leading = types.joined(pc.coalesce(*rows.columns))
    left_out = leading.is_null().to_numpy(zero_copy_only=False)
    if rows.num_columns > 1:
        left_out[_rows_like(rows, leading, UNIT, UNIT)] = True
        found = _rows_like(rows, leading, TOTAL, rf"{TOTAL}|{UNIT}|\PL*\d\PL*[円件人]?")
        if len(found) and totals is None:
            raise DataError(
                f"Row {first + found[0]} of {path} looks like a total. Pass --totals to leave "
                "such rows out, or --no-totals if they are customers."
            )
        left_out[found] |= bool(totals)
    return rows.filter(~left_out) if left_out.any() else rows


def _rows_like(rows: pa.Table, leading: pa.Array, first: str, every: str) -> np.ndarray:
    """The rows whose first filled cell matches one pattern, and every filled cell the other."""
    places = pc.indices_nonzero(matches(leading, first)).to_numpy().astype(np.int64)
    for column in rows.columns:
        if len(places):
            places = places[matches(column.take(places), every).fill_null(True).to_numpy()]
    return places


def _require_header(path: Path, top: list[str], rows: pa.Table, row: int, titled: bool) -> None:
    """Refuse unless there is evidence that `top` is the header, and none against."""
    confirm = f"--header --skip {row - 1}" if titled else "--header"
    remedy = f"Pass {confirm} if it is the header, or --no-header if the file has none."
    if titled:
        remedy += " If a row above it is the header, count the lines before that in --skip."
    if _looks_like_data(top, rows):
        raise DataError(
            f"Row {row} of {path} looks like data: a cell is a number, a date or an e-mail, or "
            f"comes again in its column. {remedy} Pass over a title with --skip."
        )
    if not len(rows):
        return
    if not _stands_out(top, rows, or_labels=True):
        raise DataError(f"Nothing shows whether row {row} of {path} is a header. {remedy}")
    second, rest = [column[0].as_py() or "" for column in rows.columns], rows.slice(1)
    named = all(below or not name for name, below in zip(top, second, strict=True))
    if named and not _looks_like_data(second, rest) and _stands_out(second, rest, or_labels=False):
        raise DataError(
            f"Row {row} of {path} and the next both look like a header. Pass {confirm} if the "
            f"next is a customer, or --skip {row} if it is the header."
        )


def _looks_like_data(cells: list[str], rows: pa.Table) -> bool:
    return any(is_value(pa.array([cell or None for cell in cells], pa.string()))) or any(
        pc.any(pc.equal(column, cell)).as_py()
        for cell, column in zip(cells, rows.columns, strict=True)
    )


def _stands_out(cells: list[str], rows: pa.Table, or_labels: bool) -> bool:
    """Whether a word stands over a column of numbers or dates, or of labels that repeat."""
    for cell, column in zip(cells, rows.columns, strict=True):
        counted = column.drop_null()[:EVIDENCE_CELLS].value_counts()
        values, counts = counted.field("values"), counted.field("counts").to_numpy()
        unlike = is_value(values) | ((counts > 1) & or_labels)
        if cell and counts[unlike].sum() > MOST * counts.sum():
            return True
    return False


def _distinct(names: list[str]) -> list[str]:
    """Delta ignores case, so names must differ by more. Those that do are kept as they are."""
    given, taken, found = {name.lower() for name in names}, set[str](), []
    for place, name in enumerate(names, 1):
        if not name or name.lower() in taken:
            stem = name or f"column_{place}"
            options = (f"{stem}.{number}" if number else stem for number in count())
            name = next(option for option in options if option.lower() not in given | taken)
        taken.add(name.lower())
        found.append(name)
    return found
