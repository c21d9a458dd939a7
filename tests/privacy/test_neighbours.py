"""Replay from a source's bytes to what may leave, on neighbours with one odd row added.

With every noisy release held equal, the rows, the model and the statement must be the same, or
else the source is refused before any charge. Equal releases would hide a row that changes how the
others are read, so what each mechanism was given must also move by no more than one row can.

Set SYNTHLAKE_NEIGHBOURS to the number of neighbours for each kind of source, such as 200.
"""

import copy
import datetime as dt
import json
import os
import re
import tempfile
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from synthlake.columns import parsing
from synthlake.config import CsvSettings, FitSettings, checked
from synthlake.engines import frames
from synthlake.engines.tables import as_table
from synthlake.errors import DataError
from synthlake.evaluation.noisy import noisy_auc
from synthlake.lakehouse.session import Session
from synthlake.lakehouse.sources import Source, open_source
from synthlake.model.fitting import Fitting
from synthlake.model.plan import Plan
from synthlake.privacy import randomness
from synthlake.privacy.ledger import Ledger
from synthlake.report.pages import statement
from synthlake.workflows.units import with_types
from tests.support import SeededSource, brief, command

NEIGHBOURS = int(os.environ.get("SYNTHLAKE_NEIGHBOURS", "0"))
SIZE = 300


def customers():
    rng, start = np.random.default_rng(0), dt.datetime(2024, 1, 1)
    times = [start + dt.timedelta(minutes=int(n)) for n in rng.integers(10**5, size=SIZE)]
    return {
        "job": rng.choice(["clerk", "nurse", None], SIZE).tolist(),
        "amount": rng.lognormal(4, 1, SIZE).round(2).tolist(),
        "visits": rng.poisson(2, SIZE).tolist(),
        "fee": [Decimal(int(n)) * Decimal("1.25") for n in rng.integers(9, size=SIZE)],
        "closed": [dt.datetime(2999, 12, 31) if n % 2 else time for n, time in enumerate(times)],
        "flag": (rng.random(SIZE) < 0.4).tolist(),
    }


BASE = customers()
NAMES = list(BASE)
ROWS = [list(row) for row in zip(*BASE.values(), strict=True)]
SCHEMA = pa.schema(
    zip(
        NAMES,
        [
            pa.string(),
            pa.float64(),
            pa.int64(),
            pa.decimal128(38, 4),
            pa.timestamp("us"),
            pa.bool_(),
        ],
        strict=True,
    )
)

PLACES = st.sampled_from([0, SIZE]) | st.integers(0, SIZE)
SPELLINGS = [
    *NAMES,
    *("", " ", " x", "NA", "-", "Total", "合計", "(yen)", "a@example.com", "\0", "\ufeff", "é"),
    *("1.797e308", "1e999", "-inf", "9" * 40, "007", "1,234", "1.234", "1,5", "▲300", "\\1,200"),
    *("2024-01-01 00:00:00.1234567", "9999-12-31 0:00:00.000", "0000-01-01", "2023-02-30"),
    *("15/03/55", "R6.1.5", "2024-01-01T00:00:00+99:99", "a,b", "a;b", "a\nb", '5"', '"oops'),
]
CELLS = st.sampled_from(SPELLINGS) | st.text(max_size=6) | st.just("x" * 200_000)
# Most cells are usual, so that the row is seldom refused for one before another is reached.
TEXT_ROWS = st.tuples(*(st.just(str(usual or "")) | CELLS for usual in ROWS[1])).map(list)
FLOATS = st.sampled_from([1.797e308, -1.797e308, 5e-324, -0.0]) | st.floats()
TYPED_ROWS = st.tuples(
    st.none() | CELLS,
    st.none() | FLOATS,
    st.none() | st.sampled_from([-(2**63), 2**63 - 1]) | st.integers(-(2**63), 2**63 - 1),
    st.none() | st.decimals(-(10**33), 10**33, places=4),
    st.none() | st.sampled_from([dt.datetime.min, dt.datetime.max]) | st.datetimes(),
    st.none() | st.booleans(),
).map(list)
OBJECT_ROWS = st.tuples(
    st.none() | CELLS | st.just("\ud800"),
    st.none() | FLOATS,
    st.none() | st.integers() | st.just(10**400),
    st.none() | st.decimals() | st.just(Decimal("1e400")),
    st.none() | st.sampled_from([dt.datetime.min, dt.datetime.max, pd.NaT]) | st.datetimes(),
    st.none() | st.booleans() | st.just(np.nan),
).map(list)


def with_one_cell(rows, cells):
    def put(row, place, cell):
        return [*row[:place], cell, *row[place + 1 :]]

    return st.builds(put, rows, st.integers(0, len(NAMES) - 1), cells)


def line(cells):
    text = ("" if cell is None else str(cell) for cell in cells)
    return ",".join(
        '"' + t.replace('"', '""') + '"' if re.search('[,"\r\n]', t) else t for t in text
    )


WELL_FORMED = TEXT_ROWS.map(line)
LINES = st.one_of(
    WELL_FORMED,
    WELL_FORMED.map(lambda text: text.replace(",", ", ")),
    TEXT_ROWS.map(",".join),
    st.lists(CELLS, max_size=8).map(line),
).filter(lambda text: not re.search("[\r\n]", re.sub(r'(^|,)"([^"]|"")*"', "", text)))


def added(rows, odd, place):
    return rows if odd is None else [*rows[:place], odd, *rows[place:]]


def text_file(top, ending="", **csv):
    def write(folder, odd, place):
        lines = added([line(row) + ending for row in ROWS], odd and odd + ending, place)
        (folder / "t.csv").write_bytes("\n".join([*top, *lines, ""]).encode())
        return str(folder / "t.csv"), csv

    return write


def with_units(folder, odd, place):
    """One more customer, whose rows spell their id in several ways."""
    lines = [f"{number},{line(row)}" for number, row in enumerate(ROWS)]
    ids = ["900001", " 900001", "900001.0", "+900001", '"900,001"', "９００００１"]
    odd = odd and "\n".join(f"{spelling},{odd}" for spelling in ids)
    text = "\n".join([line(["customer", *NAMES]), *added(lines, odd, place)])
    (folder / "t.csv").write_bytes(text.encode())
    return str(folder / "t.csv"), {}


def json_lines(folder, odd, place):
    records = added([dict(zip(NAMES, row, strict=True)) for row in ROWS], odd, place)
    (folder / "t.jsonl").write_text("\n".join(json.dumps(r, default=str) for r in records))
    return str(folder / "t.jsonl"), {}


def workbook(folder, odd, place):
    book = openpyxl.Workbook()
    for row in [["Customers"], NAMES, *added(ROWS, odd, place)]:
        book.active.append([re.sub("[\0-\x1f]", "", c) if isinstance(c, str) else c for c in row])
    book.save(folder / "t.xlsx")
    return str(folder / "t.xlsx"), {}


def objects(folder, odd, place):
    frame = pd.DataFrame(added(ROWS, odd, place), columns=NAMES, dtype=object)
    frame.attrs["rows"] = len(frame)
    return frame


def arrow(folder, odd, place):
    columns = zip(*added(ROWS, odd, place), strict=True)
    about = {"rows": str(SIZE + (odd is not None))}
    schema = pa.schema([field.with_metadata(about) for field in SCHEMA], about)
    return pa.table(list(map(list, columns)), schema=schema)


def dtypes(folder, odd, place):
    kinds = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    frame = arrow(folder, odd, place).to_pandas(types_mapper=kinds.get)
    return frame.astype({"job": "category"})


def polars(folder, odd, place):
    import polars

    frame = polars.from_arrow(arrow(folder, odd, place))
    return frame.cast({"job": polars.Enum(frame["job"].drop_nulls().unique())})


def parquet_file(folder, odd, place):
    parquet.write_table(arrow(folder, odd, place), folder / "t.parquet")
    return str(folder / "t.parquet"), {}


RECORDS = (TYPED_ROWS | TEXT_ROWS).map(lambda row: dict(zip(NAMES, row, strict=True)))
OTHER_KEYS = st.permutations([*NAMES, "more"]).map(lambda keys: dict.fromkeys(keys[1:], 1))
ANY_CLASS = st.sampled_from([1, 2.5, "x", True, Decimal(1), dt.date(2024, 1, 1), [1], b"x"])
KINDS = {
    "csv": (text_file([line(NAMES)]), LINES),
    "csv under a title": (text_file(["Customers,,,,,,", line(NAMES) + ","], ","), LINES),
    "csv with no header": (text_file([], names=NAMES), LINES),
    "csv with a unit": (with_units, WELL_FORMED),
    "json lines": (json_lines, st.one_of(RECORDS, RECORDS.map(dict), OTHER_KEYS)),
    "workbook": (workbook, TEXT_ROWS | TYPED_ROWS | st.lists(CELLS, max_size=8)),
    "pandas objects": (objects, OBJECT_ROWS | with_one_cell(st.just(ROWS[1]), ANY_CLASS)),
    "pandas dtypes": (dtypes, TYPED_ROWS),
    "arrow": (arrow, TYPED_ROWS),
    "polars": (polars, TYPED_ROWS),
    "spark": (parquet_file, TYPED_ROWS),
}


class Tape:
    """Records each release of a first run, and gives a later run the same ones."""

    def __init__(self):
        self.releases, self.given = [], []

    @contextmanager
    def running(self):
        self.given = []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(randomness, "SOURCE", SeededSource())
            for name in ("counts", "frequent", "select"):
                patch.setattr(Ledger, name, self._taped(name, getattr(Ledger, name)))
            yield

    def _taped(self, name, original):
        def call(ledger, step, *arguments, **named):
            result = original(ledger, step, *arguments, **named)
            cells = arguments[0] if name == "frequent" else range(np.size(arguments[0]))
            exact = np.ravel(arguments[name == "frequent"]).astype(float)
            exact /= ledger.accountant.charges[-1].sensitivity
            self.given.append((name, step, dict(zip(cells, exact, strict=True))))
            if len(self.given) > len(self.releases):
                self.releases.append(result)
            return copy.deepcopy(self.releases[len(self.given) - 1])

        return call


def assert_moved_by_one_row(before, after):
    assert [given[:2] for given in before] == [given[:2] for given in after]
    for (name, step, old), (_, _, new) in zip(before, after, strict=True):
        assert name == "frequent" or old.keys() == new.keys(), step
        shifts = [
            new[cell] - old[cell] for cell in old.keys() & new.keys() if new[cell] != old[cell]
        ]
        assert np.linalg.norm([0, *shifts], np.inf if name == "select" else 2) <= 1.01, step


def leaving(kind, odd=None, place=0):
    """What `synthesize` lets leave, by its own steps. None if refused before any charge."""
    unit = {"unit": "customer", "max_rows_per_unit": 1} if "unit" in kind else {}
    asked = {"epsilon": 30, "target": "flag", "options": brief("marginals"), **unit}
    plan = Plan.of(checked(FitSettings, asked))
    with tempfile.TemporaryDirectory() as name:
        folder, keys = Path(name), plan.keys()
        made = KINDS[kind][0](folder, odd, place)
        try:
            if isinstance(made, tuple):
                source = open_source(Session(), made[0], CsvSettings(**made[1]), keys)
            else:
                source = Source(Session(), "frame", as_table(made, keys), "frame")
            fitting = Fitting.of(plan, source.table, keys, source.typed)
        except DataError:
            return None
        fitting = with_types(source, fitting)
        scoring = fitting.ledger.branch("holdout")  # of the same rows, so that the odd one is in it
        model = fitting.run()
        rows = model.sampler(200, 0).table()
        score = noisy_auc(rows, fitting.table, "flag", scoring)
        model.save(folder / "out")
        parquet.write_table(rows, folder / "out" / "rows.parquet")
        pages = {"statement": statement(model, None, None, score)}
        return files_in(folder / "out") | pages | {"pandas": frames.to_pandas(rows).to_csv()}


def files_in(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def replayer(kind):
    """A check of one neighbour against the source without it, which says if it was read."""
    tape = Tape()
    with tape.running():
        expected = leaving(kind)
    before = tape.given
    assert len(expected) == 5

    def check(odd, place):
        with tape.running():
            found = leaving(kind, odd, place)
        if found is None:
            assert not tape.given
            return False
        assert [name for name in expected if found[name] != expected[name]] == []
        assert_moved_by_one_row(before, tape.given)
        return True

    return check


@pytest.mark.parametrize("kind", KINDS)
def test_one_odd_row_changes_nothing_that_leaves(kind):
    check, read = replayer(kind), []

    @settings(max_examples=NEIGHBOURS or (2 if kind == "spark" else 8))
    @given(KINDS[kind][1], PLACES)
    def replay(odd, place):
        read.append(check(odd, place))

    replay()
    print(f"{kind}: {sum(read)} the same, {len(read) - sum(read)} refused")
    assert all(read) if KINDS[kind][1] is TYPED_ROWS else any(read)


@pytest.mark.parametrize(
    "cell", ["2024-01-01 00:00:00.1234567", "9999-12-31 0:00:00.000", "0000-01-01 00:00:00"]
)
def test_an_odd_time_leaves_the_markers_in_its_column_alone(cell):
    assert replayer("csv")(line([*ROWS[1][:4], cell, True]), SIZE)


def test_replay_catches_a_row_that_changes_how_others_are_read(monkeypatch):
    original = parsing._parse

    def all_or_nothing(text, name, last_year):
        values = original(text, name, last_year)
        return pa.nulls(len(values), values.type) if values.null_count else values

    monkeypatch.setattr(parsing, "_parse", all_or_nothing)
    with pytest.raises(AssertionError, match=r"domain|customer"):
        replayer("csv")(line(["clerk", "unknown", *ROWS[1][2:]]), 0)


def test_replay_catches_metadata_that_reaches_the_model(monkeypatch):
    monkeypatch.setattr(frames, "bare", lambda table: table)
    with pytest.raises(AssertionError, match=r"model\.json"):
        replayer("arrow")(ROWS[1], 0)


@pytest.mark.parametrize(
    ("kind", "odd", "place"),
    [
        ("csv", line(["x", 1.797e308, "many", "1e-9", "9999-12-31 0:00:00.000", ""]), 0),
        ("spark", ["x", 1.797e308, 2**63 - 1, Decimal("0.0001"), dt.datetime.max, None], SIZE),
    ],
    ids=["csv", "parquet"],
)
def test_the_exported_folder_is_the_same_with_an_odd_row(kind, odd, place, mlflow, tmp_path):
    tape, exported = Tape(), []
    for side, row in enumerate([None, odd]):
        source, _ = KINDS[kind][0](tmp_path, row, place)
        with tape.running():
            summary = command(
                f"synthesize --output ./made{side} --ledger ./ledger{side} --epsilon 30",
                *("--source", source, "--target", "flag", "--option", "rounds=2"),
            )
        command(f"export --table ./made{side} --folder leaving{side}")
        files = files_in(tmp_path / f"leaving{side}")
        files["statement.html"] = re.sub(rb"\b[0-9a-f]{32}\b", b"", files["statement.html"])
        exported.append(files | {"console": [summary[k] for k in ("Guarantee", "Scores")]})
    assert len(exported[0]) >= 5
    assert exported[0] == exported[1]
