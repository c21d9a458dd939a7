"""The parts of `marginals`: its gradients, its triples, its strata and its totals."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import synthlake
from synthlake.domain.table import Batch
from synthlake.domain.unlawful import unlawful_codes
from synthlake.methods.counting import triples
from synthlake.methods.counting.measured import Clique, Measurements, Resolution
from synthlake.methods.counting.mixture import Mixture
from synthlake.methods.counting.pairs import count_pairs
from synthlake.methods.counting.totals import DOMAIN_DOUBT, Margin, code_totals
from tests.support import quick_fit

BANK = synthlake.simulated_bank(4000)[["age", "job", "income", "mortgage", "defaulted"]]
N = 20_000


@pytest.fixture(scope="module")
def domain():
    return quick_fit(BANK, "marginals", epsilon=5, target="defaulted", laws=False).domain


def mixture_and_measurements(layout):
    """Single features are measured with so much noise that only the cliques count."""
    measured = Measurements(layout, layout.class_shares[:, None] * layout.counts, 1e-3)
    measured._sigma = 1e12
    return Mixture(layout, measured.singles, 3, np.random.default_rng(0)), measured


@pytest.mark.parametrize("features", [[(0, 1), (1, 2)], [(0, 1, 2), (1, 2, 3)]])
@pytest.mark.parametrize("logits", ["_own", "_weight_logits"])
def test_the_mixtures_gradient_matches_finite_differences(domain, features, logits):
    layout, rng = domain.layout, np.random.default_rng(0)
    counts = count_pairs(layout, domain.encode(Batch(pa.RecordBatch.from_pandas(BANK))).codes)
    (mixture, measured), wanted = mixture_and_measurements(layout), {}
    for clique in (Clique(Resolution(layout, counts, b, 3), f) for b in (2, 8) for f in features):
        shape = clique.modelled(*mixture.parameters()).shape
        wanted[clique] = rng.dirichlet(np.ones(np.prod(shape))).reshape(shape)
        for stratum, classes in enumerate(measured.strata):
            measured.add(clique, stratum, wanted[clique][classes] * measured.rows, measured.rows)

    def loss():
        model = [part.astype(float) for part in mixture.parameters()]
        return sum(np.square(c.modelled(*model) - shares).sum() for c, shares in wanted.items()) / 2

    weights, (by_logit, by_weight) = (
        mixture.parameters()[0],
        mixture.gradients(measured.evidence(), 0),
    )
    slopes = by_logit * weights[:, None] if logits == "_own" else by_weight * weights
    step, before = (0.003 * np.sign(slopes)).astype("f"), loss()
    getattr(mixture, logits).value += step
    assert loss() - before == pytest.approx((slopes * step).sum(), rel=0.02)


def test_raking_reaches_the_totals_when_each_component_is_sure_of_its_code(domain):
    layout, flag = domain.layout, domain.layout.span(3)
    mixture, _ = mixture_and_measurements(layout)
    mixture._shared.value[flag] = [[12, -12, -12], [-12, 12, 12]]
    weights, tables = mixture.raked(layout.shares)
    assert np.einsum("ck,ckw->w", weights, tables) == pytest.approx(layout.shares, abs=0.002)


def test_totals_weigh_each_count_by_its_noise(domain):
    layout = domain.layout
    vague = [
        Margin(feature, 0, np.arange(size), np.zeros(size), 1e18)
        for feature, size in enumerate(layout.sizes)
    ]
    flag = layout.span(3)
    counts, noise = layout.counts[flag], DOMAIN_DOUBT * layout.noise[flag]
    assert noise[0] == pytest.approx(noise[1])
    shifted = Margin(3, 0, np.arange(2), counts + np.array([90, -90]), 2 * noise[0] ** 2)
    found = code_totals(layout, [*vague, shifted], counts.sum())
    assert found[flag] - counts == pytest.approx([30, -30])


@pytest.mark.parametrize(("sample_rows", "blur"), [(N * 2, 0.02), (N // 4, 0.05)])
def test_a_relation_of_three_columns_is_learned(monkeypatch, sample_rows, blur):
    """No pair shows that the channel follows the region in summer, and opposes it in winter."""
    monkeypatch.setattr(triples, "SAMPLE_ROWS", sample_rows)
    rng = np.random.default_rng(0)
    season, region = rng.choice(2, N, p=[0.6, 0.4]), rng.choice(2, N, p=[0.6, 0.4])
    channel = season ^ region ^ (rng.random(N) < 0.05)
    table = pd.DataFrame({"season": season, "region": region, "channel": channel}).astype(bool)
    made = synthlake.fit(table, quiet=True).sample(N)
    kept = (made["channel"] == made["season"] ^ made["region"]).mean()
    assert kept == pytest.approx(0.95, abs=blur)


def test_a_rare_class_is_measured_on_the_pair_that_tells_it_apart():
    rng = np.random.default_rng(0)
    level = rng.integers(4, size=N)
    related = {
        f"c{n}": np.where(rng.random(N) < 0.7, level, rng.integers(4, size=N)) for n in range(6)
    }
    fraud, abroad = rng.random(N) < 0.05, rng.random(N) < 0.5
    at_night = np.where(fraud, abroad, rng.random(N) < 0.5)
    table = pd.DataFrame(related | {"abroad": abroad, "at_night": at_night, "fraud": fraud})
    made = synthlake.fit(table, epsilon=2, target="fraud", quiet=True).sample(N)
    agree = (made["abroad"] == made["at_night"]).groupby(made["fraud"]).mean()
    assert agree.tolist() == pytest.approx([0.5, 1], abs=0.12)


@pytest.mark.parametrize("options", [{"measurements": 1, "rounds": 100}, {"measurements": 300}])
def test_any_number_of_measurements_spends_the_budget_and_no_more(options):
    model = quick_fit(BANK, epsilon=5, target="defaulted", options=options)
    assert model.epsilon == pytest.approx(5)


def test_a_method_is_told_only_of_codes_that_no_lawful_row_has():
    rng = np.random.default_rng(0)
    cards, kind = rng.poisson(6, N), rng.choice(["own", "firm", "joint"], N)
    table = pd.DataFrame({"cards": cards, "used": rng.binomial(cards, 0.6), "kind": kind})
    table["partner_age"] = np.where(kind == "joint", rng.integers(20, 70, N), np.nan)
    domain = quick_fit(table, "tvae").domain
    codes = domain.encode(Batch(pa.RecordBatch.from_pandas(table))).codes
    unlawful = unlawful_codes(domain)
    assert {(0, 1), (2, 3)} <= {(law.left, law.right) for law in unlawful}
    for law in unlawful:
        assert not law.pairs[codes[:, law.left], codes[:, law.right]].any()
        assert law.pairs[codes[:, law.left], rng.permutation(codes[:, law.right])].any()
