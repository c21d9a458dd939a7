from itertools import combinations

import networkx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import synthlake
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.session import Session
from synthlake.methods import decaf
from tests.support import command, quick_fit

GRAPH = {"job": ["sex"], "married": ["sex"], "hired": ["sex", "job", "married", "skill"]}


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    sex, skill = rng.random((2, 6000)) < 0.5
    job, married = sex ^ (rng.random((2, 6000)) < 0.2)
    hired = rng.random(6000) < 0.05 + 0.2 * (1.0 * sex + job + married) + 0.3 * skill
    rows = pd.DataFrame(
        {"hired": hired, "sex": sex, "job": job, "married": married, "skill": skill, "extra": job}
    )
    return quick_fit(
        rows, "decaf", target="hired", options={"graph": GRAPH, "protected": "sex", "steps": 300}
    )


def effect(rows, cause, *given):
    """On the chance of being hired, with the given columns held fixed."""
    design = np.column_stack([rows[[cause, *given]].to_numpy(float), np.ones(len(rows))])
    return np.linalg.lstsq(design, rows["hired"].to_numpy(float))[0][0]


def test_each_kind_of_fairness_cuts_its_own_paths(model):
    def rows(fairness, **more):
        return model.with_options(fairness=fairness, **more).sample(30_000)

    direct = ("sex", "job", "married")
    assert effect(rows("none"), *direct) == pytest.approx(0.2, abs=0.05)
    assert effect(rows("unawareness"), *direct) == pytest.approx(0, abs=0.02)
    assert effect(rows("unawareness"), "sex") == pytest.approx(0.24, abs=0.05)
    conditional = rows("conditional", allowed=["job"])
    assert effect(conditional, "sex", "job") == pytest.approx(0, abs=0.02)
    assert effect(conditional, "job") == pytest.approx(0.2, abs=0.05)
    parity = model.sample(30_000)
    assert effect(parity, "sex") == pytest.approx(0, abs=0.02)
    assert effect(parity, "skill") == pytest.approx(0.3, abs=0.05)
    assert (parity["extra"] == parity["job"]).mean() > 0.97


def test_rows_drawn_one_at_a_time_are_fair_too(model):
    assert abs(effect(pd.concat([model.sample(1, seed) for seed in range(200)]), "sex")) < 0.2


@given(st.sets(st.sampled_from(list(combinations("abcdef", 2)))), st.sets(st.sampled_from("bdf")))
def test_d_connection_matches_networkx(edges, given):
    oracle = networkx.DiGraph(list(edges))
    oracle.add_nodes_from("abcdef")
    graph = {name: set(oracle.predecessors(name)) for name in "abcdef"}
    for one, other in combinations("ace", 2):
        assert decaf.connected(graph, one, other, given) != networkx.is_d_separator(
            oracle, one, other, given
        )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"graph": {"a": ["b"], "b": ["a"]}}, "cycle: (a → b → a|b → a → b)"),
        ({"graph": {"a": ["B"]}}, "'B', which is no column. Did you mean 'b'"),
        ({"fairness": "parity"}, "`protected`"),
        ({"protected": "a", "fairness": "conditional"}, "`allowed`"),
        ({"protected": "a", "graph": {"b": ["y"]}}, r"parent of \['b'\]"),
    ],
)
def test_a_bad_graph_is_refused_by_name(options, cause):
    with pytest.raises(synthlake.SynthlakeError, match=cause):
        quick_fit(
            pd.DataFrame({"a": [1], "b": [1], "y": [1]}), "decaf", target="y", options=options
        )


def test_the_sample_command_chooses_the_fairness(model, mlflow):
    model.save("model")
    command("sample --model model --output ./made --rows 5000 --option fairness=none")
    assert effect(DeltaTable.at("./made", Session()).read().toPandas(), "sex") > 0.3
    with pytest.raises(synthlake.SynthlakeError, match="only in a fit"):
        model.with_options(graph={})
