"""The cap on a unit's rows and the holdout, as every fit applies them."""

import numpy as np
import pyarrow as pa
import pytest

from synthlake.config import FitSettings, checked
from synthlake.model.fitting import Fitting
from synthlake.model.plan import Plan
from synthlake.privacy import randomness
from tests.support import SeededSource


def prepared(customers=2000, rows_each=4, cap=2):
    """A private fit of a table in which `turn` numbers each customer's rows."""
    who, turn = np.divmod(np.arange(customers * rows_each), rows_each)
    settings = checked(FitSettings, {"unit": "who", "max_rows_per_unit": cap})
    return Fitting.of(Plan.of(settings), pa.table({"who": who, "turn": turn}))


def customers_in(table):
    return set(table.local().rows["who"].to_pylist())


def test_the_cap_keeps_late_rows_as_often_as_early_ones():
    turns = prepared().table.local().rows["turn"]
    assert np.bincount(turns, minlength=4) / 2000 == pytest.approx([0.5] * 4, abs=0.04)


def test_a_batch_says_which_rows_are_one_customers():
    (batch,) = prepared().table.gather(lambda batch: batch)
    pairs = set(zip(batch.column(0).to_pylist(), batch.units, strict=True))
    assert len(pairs) == len(set(batch.units)) == 2000


def test_the_fit_reads_no_customer_of_the_holdout():
    fitting, holdout = prepared().holding_out(0.3)
    seen, held = customers_in(fitting.table), customers_in(holdout.table)
    assert seen == set(range(2000)) - held
    assert len(held) / 2000 == pytest.approx(0.3, abs=0.04)


def test_the_seed_does_not_tell_who_is_held_out(monkeypatch):
    held = []
    for secret in (1, 2):
        monkeypatch.setattr(randomness, "SOURCE", SeededSource(secret))
        held.append(customers_in(prepared().holding_out(0.5)[1].table))
    assert len(held[0] & held[1]) / 2000 == pytest.approx(0.25, abs=0.04)


def test_the_count_that_sizes_the_holdout_is_paid_for_by_both_sides():
    fitting, holdout = prepared().holding_out(None)
    for ledger in (fitting.ledger, holdout.ledger):
        assert [charge.step for charge in ledger.accountant.charges] == ["row count"]


@pytest.mark.parametrize("rows_each", [1, 3])
def test_the_holdout_is_sized_to_score_5000_customers(rows_each):
    _, holdout = prepared(25_000, rows_each, cap=rows_each).holding_out(None)
    assert holdout.share == pytest.approx(0.2, abs=0.015)
