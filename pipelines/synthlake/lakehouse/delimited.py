"""Delimited text, cut into rows and fields. Rows that disagree about how are refused."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from synthlake.config import CsvSettings
from synthlake.errors import DataError
from synthlake.lakehouse import layout

SEPARATORS = ",;\t"
MOST_BLOCK_BYTES = 2**30  # Arrow counts a block's bytes in a 32-bit integer
SNIFFED_BYTES = 2**16  # enough to see the zero bytes of UTF-16 that has no byte-order mark
# UTF-16 makes every other byte of Latin text a zero, and other text has next to none.
ZERO_SHARE = 1 / 4
# A separator that splits more of the rows than this means that the file is not one column.
SPLIT_SHARE = 1 / 4


def read_delimited(path: Path, text: bytes, settings: CsvSettings) -> pa.Table:
    """The table in `text`, which is the file at `path` in UTF-8."""
    start = text[:SNIFFED_BYTES]
    if start.count(0) > len(start) * ZERO_SHARE:
        raise DataError(f"{path} is not {settings.encoding} text. Try --encoding utf-16-le.")
    text = _after(text, settings.skip or 0)
    separator = settings.separator or _separator(path, text)
    records, ends = _top(text, separator)
    if not (width := _width(records)):
        raise DataError(f"{path} is empty. Check the source.")
    titles = layout.count_titles(records, settings)
    text = _after(text, ends[titles])
    above = (settings.skip or 0) + titles
    _require_closed_quotes(path, text, separator, above)
    columns = _columns(path, text, separator, width, above)
    return layout.table_of(path, columns, settings, records[:titles])


def _lines(text: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")


def _after(text: bytes, lines: int) -> bytes:
    return text[sum(len(line.encode()) for line in islice(_lines(text), lines)) :]


def _top(text: bytes, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first records, and the number of lines that none, one, two... of them take up."""
    reader, records, ends = csv.reader(_lines(text), delimiter=separator), [], [0]
    limit = csv.field_size_limit(2**31 - 1)  # a long value is no reason to refuse a file
    try:
        for fields in islice(reader, layout.TOP_ROWS):
            records.append(fields if "".join(fields).strip(f" {SEPARATORS}") else [])
            ends.append(reader.line_num)
    finally:
        csv.field_size_limit(limit)
    return records, ends


def _width(records: list[list[str]]) -> int:
    widths = Counter(len(fields) for fields in records if fields)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _separator(path: Path, text: bytes) -> str:
    """The one that gives most rows the same number of fields. The other rows are then refused."""
    fits, splits_many = {}, False
    for separator in SEPARATORS + "|":
        records = [fields for fields in _top(text, separator)[0] if fields]
        splits_many |= sum(len(fields) > 1 for fields in records) > len(records) * SPLIT_SHARE
        if (width := _width(records)) > 1 and separator in SEPARATORS:
            fits[separator] = sum(len(fields) == width for fields in records)
    best = [separator for separator, count in fits.items() if count == max(fits.values())]
    if len(best) > 1 or (not best and splits_many):
        raise DataError(f"The separator of {path} is unclear. Name it with --separator.")
    return best[0] if best else ","


def _require_closed_quotes(path: Path, text: bytes, separator: str, above: int) -> None:
    """Arrow lets an open quote swallow the rows after it.

    A quote may stand inside a bare value, but not where it could close another row's.
    """
    if b'"' not in text:
        return
    ends = rf"\x{ord(separator):02x}\r\n"
    padding = "" if separator == " " else " *"
    field = rf'(?:"(?:[^"]|"")*"{padding}|[^"{ends}]+"{padding}[^" {ends}][^{ends}]*|[^"{ends}]*)'
    whole = pa.array([text], pa.large_binary())
    if pc.match_substring_regex(whole, rf"^(?:{field}[{ends}])*{field}$")[0].as_py():
        return
    sound = re.match(rf"(?:{field}[{ends}])*+".encode(), text)
    line = above + len((text[: sound.end() if sound else 0] + b".").splitlines())
    raise DataError(
        f"Line {line} of {path} has a quote that is not closed, or that closes nothing. Put "
        "the whole value in quotes, and double each quote inside it."
    )


def _columns(
    path: Path, text: bytes, separator: str, width: int, above: int
) -> list[pa.ChunkedArray]:
    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        if not row.text.strip(f" \t{separator}"):
            return "skip"
        ragged.append(above + row.number)
        return "error"

    ragged: list[int] = []
    names = [f"c{index}" for index in range(width)]
    block = min(len(text) + 1, MOST_BLOCK_BYTES)  # no row may be longer than a block
    try:
        return arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=block),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,  # so that rows keep their numbers
                invalid_row_handler=on_ragged,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns
    except pa.ArrowException:  # its message quotes the row
        where = f"Row {ragged[0]}" if ragged else "A row"
        raise DataError(
            f"{where} of {path} does not have {width} fields like the others. Remove any notes "
            "around the table, or pass over those above it with --skip, and quote values that "
            "hold the separator."
        ) from None
