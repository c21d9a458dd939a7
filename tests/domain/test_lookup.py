import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from synthlake.domain.lookup import Lookup

WHOLE = (
    st.integers(-(2**63) + 1, 2**63 - 2) | st.integers(-50, 50) | st.integers(2**53 - 9, 2**53 + 9)
)


@given(st.lists(WHOLE), st.lists(WHOLE))
def test_whole_numbers_are_found_as_by_searchsorted(edges, values):
    edges = np.sort(np.array(edges, np.int64))
    values = np.r_[np.array(values, np.int64), edges - 1, edges, edges + 1]
    assert (Lookup(edges).find(values) == np.searchsorted(edges, values)).all()


@given(st.lists(st.integers(0, 10**9)), st.lists(st.floats(0, 200)))
def test_fractions_are_too(edges, values):
    edges = np.sort(np.array(edges) / 1e7)
    values = np.r_[values, edges, np.nextafter(edges, 999)]
    assert (Lookup(edges).find(values) == np.searchsorted(edges, values)).all()
