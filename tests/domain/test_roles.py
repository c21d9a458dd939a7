import numpy as np
import pandas as pd
import pytest
from faker import Faker

import synthlake
from synthlake.errors import ConfigError
from tests.support import ALL, PRIVATE, quick_fit

N = 6000


@pytest.fixture(scope="module")
def customers():
    fake, rng = Faker(), np.random.default_rng(0)
    fake.seed_instance(0)
    names = [fake.name() for _ in range(N)]
    return pd.DataFrame(
        {
            "customer_id": np.arange(N),
            "full_name": names,
            "who": names,
            "contact": [f"user{n}@bank.co.jp" for n in range(N)],
            "reach": [f"090-{n:04}-1234" for n in range(N)],
            "said": [fake.text(150) + " and so on" * 8 for _ in range(N)],
            "token": [f"T{n:x}" for n in range(N)],
            "phone": rng.choice(["yes", "no"], N),
            "product_name": rng.choice(["Gold Card", "Basic Saver"], N),
            "branch_id": rng.integers(1, 4, N),
            "age": rng.integers(18, 90, N),
        }
    )


@pytest.mark.parametrize("method", ALL)
def test_t17_identifiers_are_replaced_with_nothing_declared(customers, method, tmp_path):
    model = quick_fit(customers, method, **({"epsilon": 3} if method in PRIVATE else {}))
    made = model.sample(N, source=customers)
    model.save(tmp_path / "model")
    roles = {
        "customer_id": "id",
        "full_name": "name",
        "who": "name",
        "contact": "email",
        "reach": "phone",
        "said": "text",
        "token": "id",
    }
    assert model.domain.replaced == roles
    assert not any(set(made[name]) & set(customers[name]) for name in roles)
    assert made["customer_id"].is_unique
    assert made["contact"].str.endswith(".example").all()
    saved = (tmp_path / "model/model.json").read_text()
    assert not any(value in saved for name in ("who", "contact") for value in customers[name])


@pytest.mark.parametrize("method", ["marginals", "autoregressive"])
@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("account_number", int),
        ("x", int),
        ("account", int),
        ("x", "JP{}".format),
        ("x", "u{}@bank.jp".format),
    ],
)
def test_one_account_that_fills_a_thousand_rows_is_not_kept(method, name, spell):
    numbers = np.r_[np.full(1000, 4_400_123_456), 4_400_000_000 + 977 * np.arange(2000)]
    table = pd.DataFrame({name: map(spell, numbers), "amount": np.arange(3000) % 50})
    model = quick_fit(table, method, unit="row")
    assert list(model.domain.replaced) == [name]
    assert not set(model.sample(3000)[name]) & set(table[name])


def test_names_that_repeat_are_not_categories():
    table = pd.DataFrame(
        {
            "with": ["Mary Smith", "John Baker", "Susan Cole"] * 400,
            "city": ["New York", "San Diego", "Fort Worth"] * 400,
        }
    )
    assert quick_fit(table, "autoregressive").domain.replaced == {"with": "name"}


def test_roles_can_be_declared_dropped_or_overruled(customers):
    declare = {
        "customer_id": {"role": "learn"},
        "full_name": {"role": "drop"},
        "phone": {"role": "name"},
    }
    made = quick_fit(customers, "tvae", declare=declare, locale="ja_JP").sample(50)
    assert "full_name" not in made
    assert made["customer_id"].max() < N
    assert not made["phone"].map(str.isascii).any()


def test_ids_stay_unique_across_chunks_and_keep_their_nulls():
    table = pd.DataFrame({"card_no": [None, "a", "b", "c"] * 100})
    made = quick_fit(table, "autoregressive").sample(140_000)["card_no"]
    assert made.dropna().is_unique
    assert made.isna().mean() == pytest.approx(0.25, abs=0.05)


@pytest.fixture(scope="module")
def payments():
    owners = np.r_[np.arange(8000).repeat(2), np.full(4000, 99_999)]
    return pd.DataFrame(
        {"customer_id": owners, "shop": np.where(owners == 99_999, "HIS_OWN", "common")}
    )


@pytest.mark.parametrize("method", PRIVATE)
def test_a_repeating_id_stops_a_private_fit_until_the_unit_is_named(payments, method):
    with pytest.raises(ConfigError, match=r"'customer_id' repeat.*`unit`"):
        quick_fit(payments, method)
    per_row = quick_fit(payments, method, unit="row")
    per_customer = quick_fit(payments, method, unit="customer_id", max_rows_per_unit=2)
    assert "HIS_OWN" in set(per_row.sample(500)["shop"])
    assert set(per_customer.sample(500)["shop"]) == {"common"}
    assert "each row" in per_row.guarantee
    assert "each customer (customer_id, up to 2 rows each)" in per_customer.guarantee


def test_a_unit_needs_its_cap(payments):
    with pytest.raises(ConfigError, match="max_rows_per_unit"):
        synthlake.fit(payments, unit="customer_id")


def test_dates_held_as_text_are_not_taken_for_a_customer():
    days = pd.date_range("2015-01-01", periods=2000).strftime("%Y-%m-%d").repeat(3)
    model = quick_fit(pd.DataFrame({"opened": days}))
    assert model.domain.replaced == {}
    assert (
        pd.to_datetime(model.sample(500)["opened"], format="%Y-%m-%d")
        .dt.year.between(2015, 2020)
        .all()
    )
