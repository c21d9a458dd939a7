"""What each rule makes of given rows. A sample would hide a wrong repair by drawing again."""

import numpy as np
import pyarrow as pa
import pytest

from synthlake.config import Rule, checked
from synthlake.errors import ConfigError
from synthlake.sampling.rules import Rules

ORDER = {"at_most": ["used", "limit"]}
SUM = {"sum": {"total": "total", "parts": ["paid", "owed"]}}


def applied(rule, columns, force=False, fixed=()):
    rules, rng = Rules([checked(Rule, rule)]), np.random.default_rng(0)
    return rules.apply(pa.record_batch(columns), force, rng, fixed).to_pydict()


def test_at_most_allows_equal_values():
    assert applied(ORDER, {"used": [4, 5, 6], "limit": [5, 5, 5]})["used"] == [4, 5]


@pytest.mark.parametrize(("fixed", "both"), [("used", 9), ("limit", 5)])
def test_a_forced_order_moves_the_column_that_has_no_condition(fixed, both):
    made = applied(ORDER, {"used": [9], "limit": [5]}, force=True, fixed=[fixed])
    assert made == {"used": [both], "limit": [both]}


def test_a_sum_is_repaired_in_the_first_column_that_has_no_condition():
    row = {"total": [10], "paid": [3], "owed": [4]}
    assert applied(SUM, row) == row | {"total": [7]}
    assert applied(SUM, row, fixed=["total"]) == row | {"paid": [6]}


def test_allowed_combinations_that_are_equally_near_are_chosen_equally_often():
    allowed = [["a", "x"], ["b", "y"]]
    rule = {"combinations": {"columns": ["town", "county"], "allowed": allowed}}
    towns = applied(rule, {"town": ["a"] * 2000, "county": ["y"] * 2000})["town"]
    assert towns.count("a") / 2000 == pytest.approx(0.5, abs=0.04)


def test_a_computed_value_may_be_rounded_but_not_a_cent_off():
    rule = {"computed": {"column": "fee", "expression": "amount / 8"}}
    fees = applied(rule, {"amount": [9.87] * 2, "fee": [1.23, 1.24]})["fee"]
    assert fees == pytest.approx([1.23, 9.87 / 8])


def test_a_when_rule_that_names_a_value_sets_it_and_keeps_the_row():
    rule = {"when": {"if": "kind == 'free'", "then": "fee == 0"}}
    assert applied(rule, {"kind": ["free", "paid"], "fee": [5, 5]})["fee"] == [0, 5]


def test_a_float_goes_to_the_nearest_multiple():
    rule = {"multiple": {"column": "rate", "of": "0.05"}}
    assert applied(rule, {"rate": [0.11, 0.14, 0.15]})["rate"] == [0.1, 0.15, 0.15]


def test_two_rules_may_not_give_the_same_column():
    computed = {"computed": {"column": "total", "expression": "paid * 2"}}
    schema = pa.schema(dict.fromkeys(["total", "paid", "owed"], pa.int64()))
    with pytest.raises(ConfigError, match="Two rules give the value of 'total'"):
        Rules([checked(Rule, computed), checked(Rule, SUM)]).check(schema)


def test_a_repair_that_would_overflow_drops_the_row_and_does_not_wrap_round():
    rule = {"multiple": {"column": "n", "of": 4}}
    assert applied(rule, {"n": pa.array([123, 127], pa.int8())})["n"] == [124]
