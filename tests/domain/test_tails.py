"""Blur, never drop: thin tails, rare values and sharp ends under noise."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from synthlake.columns.axis import Axis
from synthlake.discovery import sparse
from synthlake.discovery.histogram import Histogram
from synthlake.discovery.patterns import MONTH, day_odds
from synthlake.discovery.ranges import Survey
from synthlake.discovery.sparse import CAPS, WHOLE_ROW, Events
from synthlake.discovery.tails import Counts, Tail
from synthlake.privacy import randomness
from tests.support import SeededSource, quick_fit

N = 20_000


def made_from(columns, seed=0, **settings):
    randomness.SOURCE = SeededSource(seed)  # the fixture puts it back
    table = pd.DataFrame(columns)
    model = quick_fit(table, unit="row", laws=False, **settings)
    return table, model.sample(len(table)), model


@pytest.mark.parametrize("seed", range(3))
def test_thin_tails_and_scattered_negatives_keep_their_mass(seed):
    rng = np.random.default_rng(1)
    bill = rng.lognormal(10, 1, N).round()
    columns = {
        "payment": rng.lognormal(7.5, 1.3, N).round(),
        "bill": np.where(rng.random(N) < 0.02, -rng.lognormal(5, 2, N).round(), bill),
        "late": rng.choice(7, N, p=[0.8, 0.1, 0.085, 0.009, 0.004, 0.001, 0.001]),
        "income": np.where(rng.random(N) < 0.01, np.nan, rng.integers(10, 99, N)),
        **{f"other{n}": rng.integers(4, size=N) for n in range(8)},
    }
    real, made, _ = made_from(columns, seed)
    assert made["payment"].sum() == pytest.approx(real["payment"].sum(), rel=0.08)
    assert made["payment"].quantile(0.99) == pytest.approx(real["payment"].quantile(0.99), rel=0.2)
    for rows in ("bill < 0", "late >= 3", "income != income"):
        assert 0.5 < len(made.query(rows)) / len(real.query(rows)) < 2, rows
    assert (made["payment"].min() >= 0, made["other0"].max()) == (True, 3)
    assert made["payment"].max() < 2 * real["payment"].max()


def test_values_near_zero_come_out_in_the_middle_of_a_range():
    rng = np.random.default_rng(1)
    real, made, _ = made_from({"net": rng.normal(0, 1000, 8000).round(2)})
    assert 0.5 < (made["net"].abs() < 15).sum() / (real["net"].abs() < 15).sum() < 2


@pytest.mark.parametrize("seed", range(3))
def test_a_year_never_passes_the_last_real_one(seed):
    years = 2015 - np.random.default_rng(1).gamma(3, 4.5, 10_000).astype(int)
    assert 2011 <= made_from({"first_credit": years}, seed)[1]["first_credit"].max() <= 2016


def test_infinities_and_the_ends_of_a_type_come_back_exactly():
    rng = np.random.default_rng(1)
    marked = rng.integers(3, size=N)
    columns = {
        "ratio": np.choose(marked, [np.inf, -np.inf, rng.integers(999, size=N) / 100]),
        "limit": np.choose(marked, [2**63 - 1, -(2**63), rng.integers(99, size=N)]),
    }
    _, made, _ = made_from(columns, declare={"limit": {"role": "learn"}})
    assert (made["ratio"].min(), made["ratio"].max()) == (-np.inf, np.inf)
    assert (made["limit"].min(), made["limit"].max()) == (-(2**63), 2**63 - 1)


def test_a_class_of_forty_rows_is_not_inflated_and_is_said_to_be_rough():
    rng = np.random.default_rng(1)
    columns = {
        "fraud": np.arange(8000) < 40,
        "tenure": rng.integers(40, size=8000),
        "wage": rng.lognormal(8, 0.4, 8000),
    }
    fits = [made_from(columns, seed, target="fraud") for seed in range(6)]
    assert np.mean([made["fraud"].mean() for _, made, _ in fits]) == pytest.approx(0.005, rel=0.3)
    assert all("rarest class of 'fraud'" in model.notes[-1] for _, _, model in fits)


@pytest.mark.parametrize(("shape", "reach"), [(-1, (90, 100)), (0.01, (500, 1000))])
def test_a_tail_finds_a_sharp_end_from_inside_and_follows_a_soft_one(shape, reach):
    edges = np.array([0, 30, 60, 90, 120, 200, 400, 800, 5000.0])
    mass = -4000 * np.diff(np.maximum(1 + shape * edges / 100, 0) ** (-1 / shape))
    tail = Tail.fit(Counts(edges[:-1], edges[1:], mass, np.full(8, 10.0)), 60, 1e9, False)
    assert reach[0] < tail.reach(10, 1000, False) < reach[1]


@given(st.lists(st.integers(0, 199), unique=True, max_size=200))
def test_one_row_moves_sparse_counts_by_no_more_than_its_cap(cells):
    events = Events.of(np.zeros(len(cells), int), np.array(cells, int), 200)
    assert (np.linalg.norm(events.weighted, axis=1) <= WHOLE_ROW * np.sqrt(CAPS)).all()
    assert events.loads.sum() == bool(cells)
    assert (events.weighted[len(cells) <= sparse.CAPS][:, cells] == WHOLE_ROW).all()


def test_a_small_sample_shows_no_correlation_that_the_model_lacks():
    columns = dict(enumerate(np.random.default_rng(1).integers(9, size=(60, 3000))))
    _, _, model = made_from(columns, method="privbayes", epsilon=50, options={"parents": 0})
    assert np.abs(np.triu(model.sample(200).corr(), 1)).max() < 0.33


def test_a_rare_yes_and_rare_grades_keep_their_names():
    rng = np.random.default_rng(1)
    columns = {
        "default": np.where(rng.random(N) < 0.01, "yes", "no"),
        "grade": rng.choice(list("ABCDE"), N, p=[0.4, 0.3, 0.2, 0.09, 0.01]),
        **{f"other{n}": rng.choice(list("uvwxyz"), N) for n in range(20)},
    }
    _, made, _ = made_from(columns)
    assert (set(made["default"]), set(made["grade"])) == ({"yes", "no"}, set("ABCDE"))


@pytest.mark.parametrize("seed", range(3))
def test_a_constant_gains_no_tail_and_keeps_all_its_rows(seed):
    _, made, model = made_from({"zero": np.zeros(N), "none": np.zeros(N, int), "one": 1}, seed)
    assert made.drop_duplicates().to_numpy().tolist() == [[0, 0, 1]]
    assert [f.weights.sum() for f in model.domain.features] == pytest.approx([N] * 3, rel=0.01)


def test_a_rare_count_keeps_its_rows_within_declared_bounds_and_is_named_without_them():
    rng = np.random.default_rng(1)
    columns = {
        "liens": (np.arange(4000) < 80).astype(int),
        **{f"other{n}": rng.integers(4, size=4000) for n in range(12)},
    }
    declare = {"liens": {"bounds": [0, 9]}}
    rows = [len(made_from(columns, n, declare=declare)[1].query("liens > 0")) for n in range(8)]
    assert min(rows) > 20
    assert np.mean(rows) == pytest.approx(80, rel=0.4)
    assert "Only one value was found in 'liens'" in " ".join(made_from(columns)[2].notes)


def test_declared_bounds_serve_a_tiny_table_whatever_the_noise():
    ages, declare = np.random.default_rng(1).integers(18, 91, 120), {"age": {"bounds": [18, 90]}}
    for seed in range(60):
        assert made_from({"age": ages}, seed, declare=declare)[1]["age"].between(18, 90).all()


def test_noise_adds_no_month_ends_to_dates_that_are_all_on_the_first():
    odds = day_odds(np.array([-90.0, 8000, 250]), 170, MONTH)
    assert (odds > 0).tolist() == [False, True, False]


def test_a_barely_clear_cell_does_not_double_a_range():
    starts = np.array([0, 100, 200, 300, 400, 512, 1024, 2048, 4096])
    mass = np.array([2000.0, 2000, 2000, 1500, 150, 30, 70, 0, 0])
    cells = Histogram(starts, 8191, mass, np.full(9, 19.0))
    assert cells.occupied[6]
    survey = Survey(Axis(0, 0, 8191), cells, [cells], np.zeros(0, int), 450, False)
    assert survey.ranges().high.max() < 2047
