"""Laws that are learned with nothing declared, and rules that are expressions."""

from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import synthlake
from synthlake import methods
from synthlake.columns import formulas
from synthlake.config.expressions import parse
from synthlake.discovery.laws.posterior import likely_rows
from synthlake.errors import ConfigError
from synthlake.sampling.laws import lawful
from tests.support import ALL, command, quick_fit, runs

N = 12_000
TOWNS = {"ash": "north", "elm": "north", "oak": "south", "yew": "south", "fir": "east"}


def loans():
    rng = np.random.default_rng(0)
    opened = pd.Series(
        pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(1000, size=N), "D")
    )
    town, cards = rng.choice(list(TOWNS), N), rng.poisson(6, N)
    principal, interest = (rng.lognormal(mean, 0.5, N).round(2) for mean in (7, 5))
    is_joint = rng.random(N) < 0.3
    return pd.DataFrame(
        {
            "opened": opened,
            "paid_out": opened + pd.to_timedelta(rng.integers(1, 8, N), "D"),
            "town": town,
            "county": [TOWNS[name] for name in town],
            "principal": principal,
            "interest": interest,
            "total": (principal + interest).round(2),
            "cards": cards,
            "used": rng.binomial(cards, 0.6),
            "kind": np.where(is_joint, "joint", rng.choice(["own", "firm"], N)),
            "partner_age": np.where(is_joint, rng.integers(20, 70, N), np.nan),
        }
    )


LOANS = loans()
LAWS = {
    "opened <= paid_out": "opened <= paid_out",
    "town determines county": "county == town.map(@TOWNS)",
    "total = principal + interest": "abs(principal + interest - total) < 0.005",
    "used <= cards": "used <= cards",
    "kind with partner_age": "(kind == 'joint') == partner_age.notna()",
}


def fit(method="marginals", table=LOANS, **settings):
    budget = {"epsilon": 2} if methods.find(method).TRAITS.private else {}
    return quick_fit(table, method, **budget, **settings)


fitted = cache(fit)


def keeps(rows, law):
    return rows.eval(LAWS[law], engine="python").mean()


@pytest.mark.parametrize("method", [m for m in ALL if methods.find(m).TRAITS.learns_laws])
def test_each_kind_of_law_is_found_and_kept_by_a_saved_model(method, tmp_path):
    fitted(method).save(tmp_path / "model")
    model = synthlake.load(tmp_path / "model")
    made = model.sample(4000, source=LOANS)
    assert set(LAWS) <= set(model.laws)
    assert {law: keeps(made, law) for law in LAWS} == dict.fromkeys(LAWS, 1)
    assert (made["paid_out"] - made["opened"]).dt.days.between(1, 7).mean() > 0.97


def test_keeping_laws_leaves_each_column_as_it_was():
    made = fitted("marginals").sample(N)
    numbers = ["principal", "total", "cards", "used"]
    assert made[numbers].mean().tolist() == pytest.approx(LOANS[numbers].mean().tolist(), rel=0.03)
    assert (made["kind"] == "joint").mean() == pytest.approx(0.3, abs=0.02)


def test_a_row_that_gives_way_to_an_order_takes_a_value_near_its_own():
    rng = np.random.default_rng(0)
    limit = rng.lognormal(8, 1.2, N).round(-1)
    table = pd.DataFrame({"limit": limit, "drawn": limit * (rng.random(N) < 0.5)})
    domain = fit("tvae", table).domain
    assert "drawn <= limit" in map(str, domain.laws)
    # Every large amount is a little over its limit, so no swap can mend them all.
    drawn = table.assign(drawn=table["drawn"].where(limit < 9000, limit + 10))
    made = lawful(domain, domain.laws, pa.RecordBatch.from_pandas(drawn), np.zeros(N, int), rng)
    assert made.to_pandas().sum().tolist() == pytest.approx(drawn.sum().tolist(), rel=0.07)


def test_a_cell_is_likelier_empty_in_a_pair_whose_other_cells_are():
    usual, pairs = np.full(82, 300.0), np.repeat([0, 1], 41)
    noisy = np.random.default_rng(0).normal(np.where(pairs, 90, 0), 40)
    noisy[[0, -1]] = 45
    likely = likely_rows(noisy, np.full(82, 40.0), usual, pairs)
    assert likely[0] < 20 < 60 < likely[-1]


def test_independent_columns_have_no_law():
    shuffled = LOANS.apply(
        lambda column: np.random.default_rng(list(column.name.encode())).permutation(column)
    )
    assert fit(table=shuffled).laws == ()


def test_a_law_can_be_turned_off():
    off = ["used <= cards", "total = principal + interest"]
    model = fit("privbayes", without_laws=off)
    assert {"town determines county"} == set(model.laws) & {"town determines county", *off}
    assert keeps(model.sample(2000), off[1]) < 0.1
    assert fit(laws=False).laws == ()
    with pytest.raises(ConfigError, match="no law of these columns"):
        fit(without_laws=["used < cards"])


def test_a_law_never_erases_what_makes_a_rare_class():
    fraud = np.arange(N) < 30
    table = LOANS[["cards", "used"]].assign(fraud=fraud)
    table.loc[fraud, ["cards", "used"]] = 2, 6
    model = synthlake.fit(table, epsilon=1, target="fraud", quiet=True)
    assert "used <= cards" in model.laws
    assert keeps(model.sample(1000, where={"fraud": False}), "used <= cards") == 1
    assert keeps(model.sample(1000, where={"fraud": True}), "used <= cards") < 0.7


@pytest.mark.parametrize(
    "where", [{"total": 1234.56}, {"paid_out": "2022-03-04"}, {"county": "east"}]
)
def test_a_derived_column_takes_a_condition_and_keeps_its_law(where):
    made = fitted("marginals").sample(300, where=where)
    ((name, value),) = where.items()
    assert (made[name] == value).all()
    assert min(keeps(made, law) for law in LAWS) == 1


RULES = [
    {"computed": {"column": "monthly fee", "expression": "principal * 0.01 / (1 - 1.01 ** -36)"}},
    {"when": {"if": "kind == 'firm' and `monthly fee` > 30", "then": "used == 0"}},
    {"when": {"if": "opened >= '2023-01-01'", "then": "town in ['ash', 'oak'] or cards > 5"}},
]


def test_computed_and_when_rules_hold_and_only_a_model_without_a_guarantee_counts_breaches():
    table = LOANS.assign(**{"monthly fee": (LOANS["principal"] * 0.0332143098).round(2)})
    broken = len(table.query("kind == 'firm' and `monthly fee` > 30 and used != 0"))
    private, plain = (fit(method, table, rules=RULES) for method in ("marginals", "tvae"))
    for made in (private.sample(3000), plain.sample(3000)):
        assert (made["monthly fee"] == (made["principal"] * 0.0332143098).round(2)).all()
        assert set(made.query("kind == 'firm' and `monthly fee` > 30")["used"]) == {0}
        assert set(made.query("opened >= '2023-01-01' and cards <= 5")["town"]) == {"ash", "oak"}
    assert f"{broken:,} source rows break the rule: if kind == 'firm'" in " ".join(plain.notes)
    assert len([note for note in plain.notes if "break" in note]) == 2
    assert not [note for note in private.notes if "break" in note]


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("__import__('os').getcwd()", "Cannot read"),
        ("cards.__class__", "Cannot read"),
        ("[c for c in cards]", "Cannot read"),
        ("cards = 1", "Cannot read"),
        ("-" * 900 + "cards", "Cannot read"),
        ("cardz * 2", "no column 'cardz'"),
        ("town * 2", "cannot be computed"),
        ("used + 1", "from itself"),
        ("town", "does not give a value of type"),
    ],
)
def test_a_bad_expression_is_refused_before_the_fit(expression, cause):
    with pytest.raises(ConfigError, match=cause):
        fit(table=LOANS[:0], rules=[{"computed": {"column": "used", "expression": expression}}])


@given(st.lists(st.none() | st.floats(-1e6, 1e6), min_size=1, max_size=5), st.integers(-3, 3))
def test_an_expression_is_null_where_it_has_no_finite_value(values, divisor):
    found = formulas.computed(
        parse(f"max(a, a) / {divisor}"), {"a": pa.array(values, pa.float64())}, pa.float64()
    )
    assert found.to_pylist() == [None if v is None or not divisor else v / divisor for v in values]


def test_a_reference_table_gives_categories_and_combinations(tmp_path):
    towns = pd.DataFrame({"town": [*TOWNS, "new"], "area": [*TOWNS.values(), "west"]})
    towns.to_csv(tmp_path / "towns.csv", index=False)
    allowed = {"table": str(tmp_path / "towns.csv"), "columns": ["town", "area"]}
    model = fit(rules=[{"combinations": {"columns": ["town", "county"], "allowed": allowed}}])
    assert set(model.sample(20, where={"town": "new"})["county"]) == {"west"}
    model = fit(declare={"county": {"categories": {"table": towns, "column": "area"}}}, laws=False)
    assert len(model.sample(5, where={"county": "west"})) == 5
    with pytest.raises(ConfigError, match="cannot be the source"):
        fit(declare={"town": {"categories": {"table": LOANS}}})


def test_the_job_lists_its_laws_and_only_the_inside_report_counts_breaches(mlflow, tmp_path):
    LOANS[["cards", "used", "town", "county"]].to_parquet("loans.parquet")
    (tmp_path / "job.yml").write_text("rules: [{when: {if: cards > 9, then: used > 4}}]")
    summary = command(
        "synthesize --config job.yml --source loans.parquet --output ./made --epsilon 2"
    )
    assert {"used <= cards", "town determines county"} <= set(summary["Laws"].splitlines())
    report = mlflow.artifacts.load_text(f"{runs(mlflow)[0].info.artifact_uri}/inside/report.html")
    assert f"<td>{len(LOANS.query('cards > 9 and used <= 4'))}</td>" in report
