"""A file that is read on this machine: delimited text, JSON Lines or a workbook.

Every cell is read as text, by itself. Types come later, through the ledger.
"""

import codecs
import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import pyarrow as pa

from synthlake.config import CsvSettings
from synthlake.errors import DataError, suggest
from synthlake.lakehouse import layout
from synthlake.lakehouse.delimited import read_delimited

MAX_BYTES = 4 * 2**30  # unpacked; the driver holds the text several times over while it reads
READ_BYTES = 2**24  # at a time, so that a small archive of a huge file is stopped near the limit
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_file(path: Path, settings: CsvSettings) -> pa.Table:
    """The file's table, with named columns of text. A malformed file is refused."""
    if path.suffix.lower() in WORKBOOKS:
        return _read_workbook(path, settings)
    text = _as_utf8(path, settings.encoding)
    if re.match(rb'\s*(\[\s*)?\{\s*"', text):
        return _read_json_lines(path, text, settings.names)
    return read_delimited(path, text, settings)


def _as_utf8(path: Path, encoding: str) -> bytes:
    content = _unpacked(path)
    try:
        return content.decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
    except UnicodeError:
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            remedy = "It starts as UTF-16 does, so pass --encoding utf-16."
        elif content.startswith((b"PK\3\4", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")):
            remedy = "It is a workbook or is compressed, so end its name in .xlsx, .zip or .gz."
        else:
            remedy = "Name its encoding, such as --encoding cp932 or --encoding cp1252."
        raise DataError(f"{path} is not {encoding} text. {remedy}") from None


def _unpacked(path: Path) -> bytearray:
    ending, content = path.suffix.lower(), bytearray()
    try:
        with _only_member(path) if ending == ".zip" else _stream(path, ending) as file:
            while len(content) <= MAX_BYTES and (block := file.read(READ_BYTES)):
                content += block
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        raise DataError(
            f"{path} cannot be opened. Check that you may read it, and that it is a whole "
            f"{ending} file with no password."
        ) from None
    if len(content) > MAX_BYTES:
        raise DataError(
            f"{path} holds over 4 GB, too much for one machine. Load it into a Delta table."
        )
    return content


def _stream(path: Path, ending: str) -> Any:
    return pa.input_stream(path, CODECS.get(ending))


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        # macOS adds a folder of its own to an archive.
        names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/", n)]
        if len(names) != 1:
            raise DataError(f"{path} holds {len(names)} files. Unpack it, and name one of them.")
        return archive.open(names[0])


def _read_workbook(path: Path, settings: CsvSettings) -> pa.Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = {n: book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names}
        used = [name for name, sheet in sheets.items() if sheet.height] or book.sheet_names[:1]
        if settings.sheet not in sheets and (settings.sheet or len(used) != 1):
            hint = suggest(settings.sheet or "", used)
            raise DataError(f"Name the sheet of {path} to read, with --sheet. {hint}")
        cells = sheets[settings.sheet or used[0]].to_python(skip_empty_area=False)
    except (CalamineError, OSError):  # their messages can quote cells
        raise DataError(
            f"{path} cannot be opened as a workbook. Check that it is whole and has no password."
        ) from None
    if settings.header is False and settings.names is None:
        # A sheet is as wide as its longest row, so one row could add a column.
        raise DataError(f"{path} has no header to say how wide it is. List `csv.names`.")
    records = [[_text(cell) for cell in row] for row in cells[settings.skip or 0 :]]
    titles = layout.count_titles(records[: layout.TOP_ROWS], settings)
    columns = [pa.array(column, pa.string()) for column in zip(*records[titles:], strict=True)]
    if not columns:
        raise DataError(f"{path} is empty. Check the source.")
    while len(columns) < len(settings.names or ()):
        columns.append(pa.nulls(len(columns[0]), pa.string()))
    return layout.table_of(path, columns, settings, records[:titles])


def _read_json_lines(path: Path, text: bytes, names: list[str] | None) -> pa.Table:
    """Arrow's and pandas's readers would type a column, and add one, by a single row."""
    records: list[dict[str, Any]] = []
    for number, line in enumerate(text.split(b"\n"), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line, parse_int=str)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise DataError(
                f"Line {number} of {path} is not a JSON object. Save one object on each line."
            )
        if names is None and records and list(record) != list(records[0]):
            raise DataError(
                f"Line {number} of {path} does not have the keys of the first, in their order. "
                "List the keys to read in `csv.names`."
            )
        records.append(record)
    return pa.table(
        {
            name: layout.cleaned(pa.array([_text(r.get(name)) for r in records], pa.string()))
            for name in names or records[0]
        }
    )


def _text(cell: Any) -> str:
    """A typed cell in a spelling that can be read only one way."""
    if isinstance(cell, float):
        whole = cell.is_integer() and abs(cell) < 1e18
        return str(int(cell)) if whole else re.sub(r"\.\d{3}$", r"\g<0>0", repr(cell))
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell)
    # JSON can spell half of a character, which UTF-8 cannot.
    return "" if cell is None else str(cell).encode(errors="replace").decode()
