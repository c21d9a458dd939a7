import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synthlake.errors import BudgetError
from synthlake.lakehouse.accounts import Account
from synthlake.privacy.budget import Budget
from synthlake.privacy.composition import Cost, Guarantee, RenyiFilter
from synthlake.privacy.ledger import Ledger

epsilons = st.floats(0.05, 8)


def after(fits, cap=None):
    account = Account("bank")
    for epsilon in fits:
        account = account.with_fit(Budget(epsilon, 1e-9), cap)
    return account


def test_four_fits_at_1_total_2_07_where_plain_sums_give_4():
    account = after([1] * 4)
    assert (account.total.epsilon, account.summed.epsilon) == (pytest.approx(2.07, abs=0.005), 4)
    assert account.total.delta == pytest.approx(1e-9 + 4e-12)


@given(epsilons, st.sampled_from([1e-5, 1e-9, 1e-12]))
def test_a_first_fit_passes_a_cap_of_its_own_epsilon_and_a_second_does_not(epsilon, delta):
    account = Account("bank").with_fit(Budget(epsilon, delta), epsilon)
    assert account.filtered.epsilon == pytest.approx(epsilon, rel=0.01)
    with pytest.raises(BudgetError, match="is refused"):
        account.with_fit(Budget(epsilon / 2, delta), None)


@pytest.mark.floor
@settings(max_examples=10)
@given(st.lists(st.tuples(st.floats(0.3, 2), st.booleans()), min_size=1, max_size=3))
def test_the_filter_agrees_with_dp_accounting(fits):
    dp_accounting = pytest.importorskip("dp_accounting")
    renyi, costs = RenyiFilter(), []
    oracle = dp_accounting.rdp.RdpAccountant([renyi.order])
    for epsilon, with_sgd in fits:
        ledger = Ledger(Budget(epsilon, 1e-9))
        rho = ledger.total * (0.2 if with_sgd else 1)
        ledger.select("choice", [0.0], rho)
        oracle.compose(dp_accounting.ZCDpEvent(rho))
        if with_sgd:
            step = dp_accounting.GaussianDpEvent(ledger.gradient_noise("critic", 0.02, 500).sigma)
            oracle.compose(dp_accounting.PoissonSampledDpEvent(0.02, step), 500)
        costs.append(ledger.accountant.cost(renyi.order))
    assert renyi.total(costs).epsilon == pytest.approx(oracle.get_epsilon(renyi.delta), rel=1e-6)


@given(st.floats(1, 6), st.floats(0.3, 1))
def test_the_fits_that_are_said_to_be_left_pass_and_no_more(cap, epsilon):
    left = after([epsilon], cap).fits_left(Budget(epsilon, 1e-9))
    account = after([epsilon] * (left + 1), cap)
    with pytest.raises(BudgetError):
        account.with_fit(Budget(epsilon, 1e-9), None)


def test_fits_with_no_divergence_are_added_plainly():
    old, new = Cost(Guarantee(1.5, 1e-6)), [Budget(1, 1e-9).full_cost(18)] * 4
    total = RenyiFilter().total([old, *new])
    assert (total.epsilon, total.delta) == pytest.approx((3.57, 1.001e-6), rel=2e-3)


def test_with_no_cap_a_lax_first_fit_does_not_set_the_delta_of_all_later_ones():
    assert [RenyiFilter.for_cap(None, delta).delta for delta in (1e-5, 1e-12)] == [1e-9, 1e-12]
