"""Notice a table with several rows to a customer, before an ε for each row passes for theirs.

Each column gets a margin: by about how many rows it passes every test for a customer's key. The
exponential mechanism picks the likeliest column, and its margin is released with noise. So the
cost does not grow with the number of columns.

Sensitivity. Whether a value is counted, and under which key, depends on that value and on public
or noisy facts alone. One more row therefore adds 1 to one key's count in each column, at most.
That adds 1 to either `distinct` or `repeats`, and 0 or 1 to `early`, and it changes one pair of
neighbours. Each test below is scaled so that this moves it by at most 1. The least
or greatest of such tests moves by at most 1 too, and so does its floor, since the
arithmetic is in exact fractions.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from synthlake.config import Declared
from synthlake.discovery import keys
from synthlake.discovery.keys import Hint
from synthlake.domain.table import Batch, Table
from synthlake.errors import RepeatsError
from synthlake.privacy.ledger import Ledger

STEP = "rows to a customer"
COUNT_SHARE = 0.001  # of the budget, for a rough row count
# The choice and the margin each take enough that noise is 1/200 of the rows, within these shares.
NOISE_SHARE, LEAST_SHARE, MOST_SHARE = 1 / 200, 0.001, 0.01
SURE = 4  # standard deviations: a column with no margin stops one fit in 30,000
# The rows whose values are followed, in a column and in all. They bound the driver's memory.
FOLLOWED_ROWS, FOLLOWED_CELLS = 200_000, 4_000_000

# Repeats per distinct value that count as widespread. The less says that a column is a key, the
# more it takes: a survey weight or an amount in cents can repeat in a third of the rows.
CUSTOMER_REPEATS, CODE_REPEATS, NUMBER_REPEATS = Fraction(1, 100), Fraction(1, 4), Fraction(4, 5)
# A key fills much of its column, where the odd amounts of a column of zeros do not.
FILLED_SHARE = Fraction(1, 5)
# Customers are many, where branches are few and large. A key has more values than FEWEST_VALUES,
# and the first EARLY_ROWS rows of each make up EARLY_SHARE of the table.
FEWEST_VALUES, EARLY_ROWS, EARLY_SHARE = 200, 25, Fraction(1, 10)
# A quantity's neighbouring values have about as many rows, give or take chance. A key's differ by
# more than chance, or by less where each customer has as many rows. Both are shares of early rows,
# and counts that vary by chance alone stay below two thirds of either.
JAGGED_SHARE, EVEN_SHARE = Fraction(3, 20), Fraction(3, 10)


@dataclass(frozen=True)
class Tally:
    """Distinct keys in order, and the rows that hold each. The tallies of batches add up."""

    keys: np.ndarray
    counts: np.ndarray

    @staticmethod
    def of(keys: np.ndarray, counts: np.ndarray) -> "Tally":
        """The tally of keys that may repeat, each with a count."""
        distinct, place = np.unique(keys, return_inverse=True)
        return Tally(distinct, np.bincount(place, counts, len(distinct)))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally.of(np.r_[self.keys, other.keys], np.r_[self.counts, other.counts])


def require_one_row_each(table: Table, ledger: Ledger, declared: Mapping[str, Declared]) -> None:
    """Stop if a column looks like a customer's key that repeats. Takes a count and one pass."""
    hints = {
        field.name: hint
        for field in table.schema
        if (hint := keys.hint_for(field, declared.get(field.name, Declared())))
    }
    if not hints:
        return
    rows = max(ledger.counts(STEP, np.array([table.count()]), ledger.total * COUNT_SHARE)[0], 1)
    stride = math.ceil(rows / min(FOLLOWED_ROWS, FOLLOWED_CELLS / len(hints)))
    found = margins(table, hints, stride)
    share = (ledger.sigma(ledger.total) / (NOISE_SHARE * rows / stride)) ** 2
    rho = ledger.total * min(max(share, LEAST_SHARE), MOST_SHARE)
    likeliest = ledger.select(STEP, found, rho) if len(hints) > 1 else 0
    if ledger.counts(STEP, found[[likeliest]], rho)[0] > SURE * ledger.sigma(rho):
        raise RepeatsError(
            f"Values of {list(hints)[likeliest]!r} repeat as a customer's id would, so one "
            "customer may have many rows. ε per row would not protect them, even with that column "
            "left out. Name the customer column with `unit` and a cap with `max_rows_per_unit`, "
            "or set `unit` to 'row' to protect rows only."
        )


def margins(table: Table, hints: Mapping[str, Hint], stride: int) -> np.ndarray:
    """Each column's exact margin, from one value in `stride`. Only the ledger may see them."""
    count = partial(_tally, list(hints.values()), stride)
    rows, *tallies = table.select(list(hints)).total(count)
    pairs = zip(hints.values(), tallies, strict=True)
    return np.array([math.floor(_margin(hint, rows, stride, *kinds)) for hint, kinds in pairs])


def _tally(hints: list[Hint], stride: int, batch: Batch) -> list[Any]:
    def followed(values: np.ndarray, counts: np.ndarray) -> Tally:
        # Chosen by value, so that a value is followed in every batch, and with its neighbour.
        kept = pd.util.hash_array(values // keys.ROUND) % np.uint64(stride) == 0
        return Tally.of(values[kept], counts[kept])

    tallies = [
        [followed(*counted) for counted in keys.by_kind(column, hint)]
        for column, hint in zip(batch.columns, hints, strict=True)
    ]
    return [len(batch), *tallies]


def _margin(
    hint: Hint, rows: int, stride: int, codes: Tally, long: Tally, short: Tally
) -> Fraction:
    if hint is Hint.CUSTOMER:
        return _repeated(codes, CUSTOMER_REPEATS)

    def like_a_key(tally: Tally, repeats: Fraction) -> Fraction:
        filled = int(tally.counts.sum()) - FILLED_SHARE * rows / stride
        return min(_repeated(tally, repeats), _many(tally, stride), filled)

    return max(
        like_a_key(codes, CODE_REPEATS),
        like_a_key(long, NUMBER_REPEATS),
        min(like_a_key(short, NUMBER_REPEATS), _unlike_a_quantity(short)),
    )


def _repeated(tally: Tally, per_value: Fraction) -> Fraction:
    distinct = len(tally.keys)
    repeats = int(tally.counts.sum()) - distinct
    return repeats - per_value * distinct


def _many(tally: Tally, stride: int) -> Fraction:
    fewest, early = Fraction(FEWEST_VALUES, stride), _early(tally)
    # Either shows that there are enough values. The second is far clearer through noise.
    enough = max(len(tally.keys) - fewest, early - EARLY_ROWS * fewest)
    return min(enough, early - EARLY_SHARE * int(tally.counts.sum()))


def _unlike_a_quantity(tally: Tally) -> Fraction:
    """Between two round numbers lie two pairs of neighbours, as 11 with 12 and 13 with 14."""
    second = tally.keys % keys.ROUND % 2 == 0
    firsts, pair = np.unique(tally.keys - second, return_inverse=True)
    counts = np.zeros((len(firsts), 2), np.int64)
    counts[pair, second.astype(int)] = tally.counts
    low, high = np.sort(counts, axis=1).T
    early = _early(tally)
    # One row moves the first sum by -2 to 1, and the second by -2 to 3.
    jagged = int(np.clip(high - 2 * low - 1, 0, EARLY_ROWS).sum())
    even = int((np.minimum(low, EARLY_ROWS) - 2 * (high - low)).clip(0).sum())
    return max(
        (jagged - JAGGED_SHARE * early) / (2 + JAGGED_SHARE), (even - EVEN_SHARE * early) / 3
    )


def _early(tally: Tally) -> int:
    return int(np.minimum(tally.counts, EARLY_ROWS).sum())
