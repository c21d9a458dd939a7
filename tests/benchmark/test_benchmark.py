import math

import pytest

from synthlake import methods
from synthlake.studies.ctgan_paper import datasets
from synthlake.studies.ctgan_paper.entries import Entry
from synthlake.studies.ctgan_paper.oracles import MIXTURES, NETWORKS
from synthlake.studies.ctgan_paper.tables import PAPER


@pytest.mark.parametrize("name", [*MIXTURES, *NETWORKS, "adult"])
def test_identity_scores_what_the_paper_reports(name, request):
    folder = None if name in MIXTURES else request.getfixturevalue("data")
    scores = Entry.named("identity", {}).score(datasets.load(name, folder, 40_000), 0)
    assert list(scores.values())[-1] == pytest.approx(PAPER[name][0], rel=0.025)


def test_l_test_punishes_a_collapsed_mode_and_l_syn_does_not():
    ring = datasets.load("ring", None, 2000)
    whole, half = (
        ring.judge.score(rows, ring.test) for rows in (ring.train, ring.train.query("x > 0"))
    )
    assert half["l_syn"] == pytest.approx(whole["l_syn"], abs=0.1)
    assert half["l_test"] < whole["l_test"] - 2


@pytest.mark.parametrize("name", methods.BASELINES)
def test_each_baseline_learns_something(name):
    ring = datasets.load("ring", None, 1000)
    options = {} if name == "clbn" else {name: {"steps": 100}}
    score = Entry.named(name, options).score(ring, 0)["l_syn"]
    assert math.isfinite(score)
    assert score > -10
