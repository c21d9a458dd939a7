"""Delimited text files as people save them. Every column is read as text."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from synthlake.config import CsvSettings
from synthlake.errors import DataError

SEPARATORS = ",;\t"
HEAD_CHARACTERS = 2**20
MAX_BYTES = 4 * 2**30
_VALUE = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?|\d+[-/]\d+[-/]\d+.*")


def read_delimited(path: Path, settings: CsvSettings) -> pa.Table:
    if path.stat().st_size > MAX_BYTES:
        raise DataError(
            f"{path} is over 4 GB, too large for one machine. Load it into a Delta table."
        )
    try:
        return _read(path, settings)
    except UnicodeError:
        raise DataError(
            f"{path} is not {settings.encoding} text. Name its encoding, such as --encoding cp932."
        ) from None
    except (OSError, pa.ArrowException, csv.Error):  # their messages quote rows
        raise DataError(
            f"{path} cannot be read as delimited {settings.encoding} "
            "text. Check its quotes and --encoding."
        ) from None


def _read(path: Path, settings: CsvSettings) -> pa.Table:
    with io.TextIOWrapper(pa.input_stream(path), settings.encoding, newline="") as file:
        head = file.read(HEAD_CHARACTERS).lstrip("\ufeff")
    if "\0" in head:
        raise UnicodeError
    separator = settings.separator or _separator(path, head)
    records = _records(head, separator)
    width = _width(records)
    if not width:
        raise DataError(f"{path} is empty. Check the source.")

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(f" \t{separator}"):
            ragged.append(row.number)
        return "skip"

    ragged: list[int] = []
    first = _first_line(records, width)
    columns = [f"c{index}" for index in range(width)]
    rows = arrow_csv.read_csv(
        path,
        arrow_csv.ReadOptions(
            column_names=columns,
            skip_rows=first,
            encoding=settings.encoding,
            use_threads=False,
            block_size=2**24,
        ),
        arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(columns, pa.string()),
            strings_can_be_null=True,
            null_values=[""],
        ),
    )
    if ragged:
        raise DataError(
            f"Row {ragged[0]} of {path} does not have {width} fields like the others. Remove any "
            "notes around the table, and quote values that hold the separator."
        )
    top = next(fields for line, fields in records if line >= first)
    if width > 1 and all(
        field.startswith(" ") for field in top[1:]
    ):  # a space after each separator
        trimmed = [pc.replace_substring_regex(column, "^ ", "") for column in rows.columns]
        rows = pa.table([pc.if_else(pc.equal(c, ""), None, c) for c in trimmed], columns)
    filled = [pc.utf8_trim_whitespace(column).fill_null("") for column in rows.columns]
    rows = rows.filter(pc.not_equal(pc.binary_join_element_wise(*filled, ""), ""))
    if settings.names is None:
        return _named(path, rows, settings.header)
    if len(set(settings.names)) != width or len(settings.names) != width:
        raise DataError(f"{path} has {width} columns. Give each a name of its own in `names`.")
    return rows.slice(bool(settings.header)).rename_columns(settings.names)


def _records(head: str, separator: str) -> list[tuple[int, list[str]]]:
    """The first records that are not empty, each with the number of lines before it."""
    reader, records, before = csv.reader(io.StringIO(head, newline=""), delimiter=separator), [], 0
    for fields in reader:
        if "".join(fields).strip(f" {SEPARATORS}"):
            records.append((before, fields))
        before = reader.line_num
        if len(records) == 200:
            break
    return records


def _width(records: list[tuple[int, list[str]]]) -> int:
    widths = Counter(len(fields) for _, fields in records)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _separator(path: Path, head: str) -> str:
    """The one that gives most rows, the header among them, the same number of fields."""
    fits = {}
    for separator in SEPARATORS:
        records = _records(head, separator)
        if (width := _width(records)) > 1:
            fits[separator] = sum(len(fields) == width for _, fields in records)
    best = [separator for separator, count in fits.items() if count == max(fits.values())]
    if len(best) > 1 or (not best and _width(_records(head, "|")) > 1):
        raise DataError(f"The separator of {path} is unclear. Name it with --separator.")
    return best[0] if best else ","


def _first_line(records: list[tuple[int, list[str]]], width: int) -> int:
    """Where the table starts. A title above it fills one cell of its line, or two of many."""
    most = 0 if width == 1 else 1 if width < 5 else 2
    starts = (line for line, fields in records if sum(bool(f.strip()) for f in fields) > most)
    return next(starts, 0)


def _named(path: Path, rows: pa.Table, header: bool | None) -> pa.Table:
    if header is False:
        return rows.rename_columns([f"column_{index + 1}" for index in range(rows.num_columns)])
    names = [(column[0].as_py() or "").strip() for column in rows.columns]
    rows = rows.slice(1)
    # Names are public, so a row of data must never be taken for them.
    repeated = (
        name and pc.any(pc.equal(c, name)).as_py()
        for name, c in zip(names, rows.columns, strict=True)
    )
    if header is None and (any(map(_VALUE.fullmatch, names)) or any(repeated)):
        raise DataError(
            f"The first row of {path} looks like data, or comes again further down. Pass "
            "--no-header if the file has no header, or --header if that row is the header."
        )
    kept, seen = {}, Counter[str]()
    for index, (name, column) in enumerate(zip(names, rows.columns, strict=True)):
        if name or column.null_count < len(column):  # spreadsheets add empty columns
            name = name or f"column_{index + 1}"
            kept[f"{name}.{seen[name.lower()]}" if seen[name.lower()] else name] = column
            seen[name.lower()] += 1
    return pa.table(kept)
