"""Random schemas through fit, save, load and sample."""

import tempfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

import synthlake
from synthlake.columns.axis import Axis
from synthlake.domain.layout import group_in_order
from tests.support import ALL, PRIVATE, quick_fit, rows_of

ROWS = 1500
VALUES = {
    pa.int8(): st.integers(-128, 127),
    pa.int64(): st.integers(-(2**63) + 2, 2**63 - 2),
    pa.uint32(): st.integers(0, 2**32 - 1),
    pa.float32(): st.floats(width=32),
    pa.float64(): st.floats(),
    pa.bool_(): st.booleans(),
    pa.string(): st.text(max_size=5),
    pa.date32(): st.dates(),
    pa.timestamp("us"): st.datetimes(),
    pa.decimal128(9, 3): st.integers(-(10**9) + 1, 10**9 - 1).map(lambda n: Decimal(n).scaleb(-3)),
    pa.decimal128(30, 10): st.integers(-(10**27), 10**27).map(lambda n: Decimal(n).scaleb(-10)),
}


@st.composite
def tables(draw):
    rng, columns = np.random.default_rng(draw(st.integers(0, 99))), {}
    for name in draw(
        st.lists(st.text(min_size=1, max_size=4), min_size=1, max_size=4, unique=True)
    ):
        kind = draw(st.sampled_from(list(VALUES)))
        pool = pa.array(draw(st.lists(st.none() | VALUES[kind], min_size=1, max_size=6)), kind)
        columns[name] = pool.take(rng.integers(len(pool), size=ROWS))
    columns["lone label"] = ["SECRET", *rng.choice(["a", "b"], ROWS - 1)]
    columns["lone value"] = [7_654_321.125, *rng.normal(size=ROWS - 1)]
    return pa.table(columns)


@given(tables(), st.sampled_from(ALL))
def test_any_schema_survives_and_a_lone_value_does_not(table, method):
    model = quick_fit(
        table, method, **({"epsilon": 10, "unit": "row"} if method in PRIVATE else {})
    )
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        saved = Path(folder, "model/model.json").read_text()
        made = rows_of(synthlake.load(Path(folder, "model")), 300, table)
    made.validate(full=True)
    assert (len(made), made.schema) == (300, table.schema)
    assert "SECRET" not in saved + str(made["lone label"].to_pylist())
    if method in PRIVATE:
        assert model.domain.features[-1].middles.max() < 1e6
        assert np.max(made["lone value"]) < 1e6


@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_float_ticks_keep_order_and_value(values):
    axis, numbers = Axis(None), np.sort(values)
    ticks = axis.ticks(numbers)
    assert (ticks[1:] >= ticks[:-1]).all()
    assert (axis.numbers(ticks) == numbers).all()


@given(st.lists(st.floats(0.1, 1e6), min_size=1, max_size=80), st.integers(2, 32))
def test_groups_are_runs_and_few(weights, wanted):
    groups = group_in_order(np.array(weights), wanted)
    assert groups[0] == 0
    assert set(np.diff(groups)) <= {0, 1}
    assert groups[-1] < 2 * wanted
