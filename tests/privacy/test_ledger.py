import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opacus.accountants.analysis.rdp import compute_rdp, get_privacy_spent
from scipy import integrate, stats

from synthlake.errors import BudgetError
from synthlake.privacy import randomness, rdp
from synthlake.privacy.budget import Budget
from synthlake.privacy.ledger import Ledger
from synthlake.privacy.mechanisms import NoGuarantee
from synthlake.privacy.training import GradientNoise, VoteNoise


def test_known_rho_for_epsilon_one():
    assert Ledger(Budget(1, 1e-5)).total == pytest.approx(0.03056, rel=1e-3)


@given(
    st.floats(0.05, 50),
    st.floats(1e-12, 1e-4),
    st.lists(st.floats(0.01, 1), min_size=1, max_size=8),
)
def test_spending_everything_reports_the_request_and_no_more(epsilon, delta, parts):
    ledger = Ledger(Budget(epsilon, delta))
    for part in parts:
        ledger.counts("step", np.zeros(1), ledger.total * part / sum(parts))
    assert epsilon * (1 - 1e-6) < ledger.accountant.epsilon <= epsilon
    with pytest.raises(BudgetError):
        ledger.counts("more", np.zeros(1), ledger.total * 1e-6)


def test_a_refused_step_draws_no_noise():
    ledger = Ledger(Budget(1, 1e-5))
    for rho in (1.0, -0.001, math.nan):
        with pytest.raises((BudgetError, ValueError)):
            ledger.counts("step", np.zeros(3), rho)
    assert randomness.SOURCE.calls == 0
    assert ledger.accountant.charges == []


def test_thresholds_cannot_overspend_delta():
    ledger = Ledger(Budget(1, 1e-5))
    ledger.frequent("labels", np.array(["a"]), np.array([5]), 0.001, 0.6, 0)
    with pytest.raises(BudgetError):
        ledger.frequent("labels", np.array(["a"]), np.array([5]), 0.001, 0.6, 0)


@pytest.mark.parametrize("rows_per_unit", [1, 7])
def test_one_unit_passes_a_threshold_within_its_delta(rows_per_unit):
    ledger = Ledger(Budget(1, 1e-5), rows_per_unit)
    sigma, threshold = ledger.sigma(0.01), ledger.threshold(0.01, 0.5)
    noise = np.arange(-5000, 5001)
    chances = np.exp(-(noise**2) / (2 * sigma**2))
    passing = chances[noise + rows_per_unit >= threshold].sum() / chances.sum()
    assert 1e-15 < rows_per_unit * passing <= 0.5e-12


def test_real_noise_has_the_charged_spread_in_empty_cells_too(real_noise):
    ledger = Ledger(Budget(1, 1e-5), rows_per_unit=3)
    noisy = ledger.counts("step", np.zeros(20_000), 0.02)
    assert noisy.std() == pytest.approx(3 / math.sqrt(0.04), rel=0.04)
    assert (noisy == noisy.round()).all()


def test_system_draws_are_normal_and_do_not_repeat(real_noise):
    first, second = randomness.normal(50_001), randomness.normal(50_001)
    assert stats.kstest(first, "norm").pvalue > 1e-7
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03


def test_selection_follows_the_exponential_mechanism():
    rho, scores = 1e-4, np.array([0.0, 50, 100])
    picks = [Ledger(Budget(1, 1e-5)).select("step", scores, rho) for _ in range(3000)]
    odds = np.exp(math.sqrt(8 * rho) * scores / 2)
    assert np.bincount(picks) / 3000 == pytest.approx(odds / odds.sum(), abs=0.03)


def test_selection_is_as_much_noisier_as_its_scores_are_more_sensitive():
    rho, scores = 1e-4, np.array([0.0, 500])
    picks = [Ledger(Budget(1, 1e-5), 2).select("step", scores, rho, per_row=5) for _ in range(1000)]
    odds = math.exp(math.sqrt(8 * rho) * 500 / (2 * 10))
    assert np.mean(picks) == pytest.approx(odds / (1 + odds), abs=0.05)


def test_it_is_the_noisy_count_that_meets_a_threshold():
    ledger = Ledger(Budget(1, 1e-5))
    threshold = ledger.threshold(0.001, 1)
    kept, noisy = ledger.frequent("labels", np.arange(2000), np.full(2000, threshold), 0.001, 1, 0)
    assert len(kept) / 2000 == pytest.approx(0.5, abs=0.05)
    assert noisy.min() >= threshold


@pytest.mark.parametrize("rows_per_unit", [1, 3])
def test_gradients_get_the_charged_noise_multiplier_for_each_row_of_a_unit(rows_per_unit):
    ledger = Ledger(Budget(1, 1e-5), rows_per_unit)
    drawn = ledger.gradient_noise("critic", 0.1, 20).draw(20, 1000)
    multiplier = ledger.record()["charges"][0]["details"]["multiplier"]
    assert drawn.std() == pytest.approx(rows_per_unit * multiplier, rel=0.03)


def test_votes_get_the_noise_that_their_charge_needs():
    ledger = Ledger(Budget(1, 1e-5))
    drawn = ledger.vote_noise("votes", np.array([20_000])).draw(20, 1000, 0)
    assert drawn.std() == pytest.approx(math.sqrt(20_000 / (2 * ledger.total)), rel=0.03)


def test_batches_are_poisson():
    batches = [GradientNoise(0.1, 1, 1).batch(200) for _ in range(3000)]
    sizes = np.array([len(batch) for batch in batches])
    assert (sizes.mean(), sizes.var()) == pytest.approx((20, 18), rel=0.1)
    assert stats.chisquare(np.bincount(np.concatenate(batches), minlength=200)).pvalue > 1e-4
    assert len(GradientNoise(0.1, 1, 1).batch(0)) == 0


def test_training_cannot_draw_more_than_was_charged():
    gradients = Ledger(Budget(1, 1e-5)).gradient_noise("critic", 0.1, 1)
    gradients.draw(1, 2)
    with pytest.raises(BudgetError):
        gradients.draw(1, 2)
    votes = Ledger(Budget(1, 1e-5)).vote_noise("votes", np.array([3, 3]))
    votes.draw(1, 3, 0)
    with pytest.raises(BudgetError):
        votes.draw(1, 1, 0)


def test_a_customer_in_two_classes_pays_for_both():
    sigmas = [
        Ledger(Budget(1, 1e-5), k).vote_noise("votes", np.array([50, 50, 50])).sigma
        for k in (1, 2, 9)
    ]
    assert np.square(sigmas) / sigmas[0] ** 2 == pytest.approx([1, 2, 3])


def test_sgd_cost_matches_numerical_integration_and_the_imported_opacus():
    rate, sigma, order = 0.03, 2.5, 8.5

    def moment(z):
        return (
            stats.norm.pdf(z, 0, sigma)
            * (1 - rate + rate * np.exp((2 * z - 1) / (2 * sigma**2))) ** order
        )

    divergence = math.log(integrate.quad(moment, -60, 60, epsabs=1e-13)[0]) / (order - 1)
    ours = rdp.sgd_rho(rate, sigma, 100, order) * order
    assert ours == pytest.approx(100 * divergence, rel=1e-4)
    assert ours == pytest.approx(
        compute_rdp(q=rate, noise_multiplier=sigma, steps=100, orders=order)
    )


@pytest.mark.filterwarnings("ignore:Optimal order")
@given(st.floats(1e-4, 10), st.floats(1.1, 500), st.floats(1e-12, 1e-3))
def test_the_conversion_to_epsilon_is_that_of_opacus(rho, order, delta):
    theirs, _ = get_privacy_spent(orders=[order], rdp=[order * rho], delta=delta)
    assert rdp.epsilon(rho, order, delta) == pytest.approx(theirs)


@pytest.mark.parametrize(
    ("epsilon", "delta"),
    [(0, 1e-9), (-1, 1e-9), (math.nan, 1e-9), (math.inf, 1e-9), (1, 0), (1, 1), (1e-4, 1e-9)],
)
def test_an_impossible_budget_is_refused(epsilon, delta):
    with pytest.raises(BudgetError):
        Budget(epsilon, delta)


def test_a_charge_carries_its_sensitivity_and_the_noise_follows_it():
    ledger = Ledger(Budget(1, 1e-5), rows_per_unit=3)
    noisy = ledger.counts("sums", np.zeros(20_000), 0.02, per_row=5)
    assert ledger.record()["charges"][0]["sensitivity"] == 15
    assert noisy.std() == pytest.approx(15 / math.sqrt(0.04), rel=0.04)


def test_a_branch_shares_the_earlier_charges_and_the_dearer_side_counts():
    ledger = Ledger(Budget(1, 1e-5))
    ledger.counts("all rows", np.zeros(1), 0.01)
    holdout = ledger.branch("holdout")
    ledger.counts("fit", np.zeros(1), 0.005)
    with pytest.raises(BudgetError):
        holdout.counts("score", np.zeros(1), ledger.total - 0.009)
    holdout.counts("score", np.zeros(1), 0.015)
    assert ledger.accountant.cost(10).divergence == pytest.approx(10 * 0.025)
    assert ledger.record()["branches"] == {"holdout": 1}


def test_a_fit_costs_the_epsilon_of_its_dearer_branch_and_the_delta_of_its_thresholds():
    ledger = Ledger(Budget(1, 1e-5))
    holdout = ledger.branch("holdout")
    ledger.counts("fit", np.zeros(1), ledger.total / 10)
    holdout.counts("score", np.zeros(1), ledger.total)
    cost = ledger.accountant.cost(10)
    assert cost.guarantee.epsilon == pytest.approx(1)
    assert cost.threshold_delta == 1e-12


def test_a_branch_protects_the_same_unit():
    holdout = Ledger(Budget(1, 1e-5), rows_per_unit=3).branch("holdout")
    assert holdout.sigma(0.02) == pytest.approx(3 / math.sqrt(0.04))


def test_the_delta_of_thresholds_is_not_used_again_in_the_conversion():
    budget = Budget(1, 1e-12)  # so small that thresholds take a tenth of it
    orders = [budget.order - 1, budget.order, budget.order + 1]
    epsilon, _ = get_privacy_spent(orders=orders, rdp=np.array(orders) * budget.rho, delta=9e-13)
    assert (budget.threshold_delta / 1e-13, epsilon) == pytest.approx((1, 1))


def test_dp_sgd_takes_the_least_noise_that_the_budget_allows():
    ledger = Ledger(Budget(1, 1e-5))
    ledger.gradient_noise("critic", 0.1, 20)
    assert ledger.accountant.spent == pytest.approx(ledger.total, rel=1e-3)


def test_dp_sgd_is_costed_afresh_at_another_order():
    ledger = Ledger(Budget(4, 1e-9))
    sigma = ledger.gradient_noise("critic", 0.001, 1000).sigma
    divergence = compute_rdp(q=0.001, noise_multiplier=sigma, steps=1000, orders=18.0)
    assert ledger.accountant.cost(18.0).divergence == pytest.approx(divergence)
    assert divergence > 2 * 18 * ledger.total


def test_dp_sgd_keeps_within_the_budget_at_an_order_that_it_is_held_at():
    ledger = Ledger(Budget(4, 1e-9))
    ledger.accountant.hold_at(18.0)
    sigma = ledger.gradient_noise("critic", 0.001, 1000).sigma
    divergence = compute_rdp(q=0.001, noise_multiplier=sigma, steps=1000, orders=18.0)
    assert divergence <= 18 * ledger.total


def test_a_threshold_is_counted_from_the_floor():
    ledger = Ledger(Budget(1, 1e-5))
    assert ledger.threshold(0.01, 0.5, floor=500) == ledger.threshold(0.01, 0.5) + 500


def test_a_value_at_the_floor_is_never_released_whatever_the_noise(monkeypatch):
    """A caller need not list every such value, so releasing one would show that it was listed."""
    monkeypatch.setattr(randomness.SOURCE, "discrete_gaussian", lambda counts, _: counts + 10**6)
    values, exact = np.array(["at", "above"]), np.array([5, 6])
    kept, _ = Ledger(Budget(1, 1e-5)).frequent("labels", values, exact, 0.01, 1, floor=5)
    assert kept.tolist() == ["above"]


def test_the_counts_of_common_values_are_released_with_their_noise():
    ledger = Ledger(Budget(1, 1e-5))
    _, noisy = ledger.frequent("labels", np.arange(5000), np.full(5000, 10**4), 0.005, 1, 0)
    assert noisy.std() == pytest.approx(1 / math.sqrt(0.01), rel=0.05)


def test_with_no_guarantee_a_value_still_needs_three_holders():
    holders = np.arange(1, 5)
    kept, counts = NoGuarantee().frequent("labels", holders, holders, 0.01, 1, 0)
    assert kept.tolist() == counts.tolist() == [3, 4]


def test_monotone_scores_get_half_the_noise_and_no_less():
    rho, scores, budget = 1e-4, np.array([0.0, 35]), Budget(1, 1e-5)
    picks = [Ledger(budget).select("step", scores, rho, is_monotone=True) for _ in range(2000)]
    odds = math.exp(math.sqrt(8 * rho) * 35)
    assert np.mean(picks) == pytest.approx(odds / (1 + odds), abs=0.03)


def test_votes_are_paid_for_by_the_classes_that_are_asked_about_most():
    ledger = Ledger(Budget(1, 1e-5), rows_per_unit=2)
    votes = ledger.vote_noise("votes", np.array([90, 5, 10]))
    assert votes.sigma == pytest.approx(math.sqrt((90 + 10) / (2 * ledger.total)))


def test_each_units_teacher_is_drawn_by_itself():
    """Dealt in turn, or in equal parts, one more unit would change the teachers of others."""
    sizes = np.bincount(VoteNoise.teachers(20_000, 1000))
    assert (len(sizes), sizes.var()) == (1000, pytest.approx(20, rel=0.15))
