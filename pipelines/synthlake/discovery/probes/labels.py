"""Finding a column's labels, or only its nulls if its values are to be replaced."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from synthlake.columns import types
from synthlake.config import Declared, Role
from synthlake.discovery.probes.common import Allowance, Counter, count_nothing, live_special
from synthlake.domain.features import Feature, Labels, label_cells
from synthlake.domain.fresh import Fresh

LABEL_SHARE = 1 / 5000  # rarer labels are pooled, which bounds a column's list
CLASS_SHARE = 1 / 100_000  # the same for the target, whose rare class may be the whole point


def _label_candidates(share: float, column: pa.Array) -> list[Any]:
    counts = column.drop_null().value_counts()
    common = counts.field("counts").to_numpy() > share * len(column)
    return [counts.field("values").filter(common)]


def _count_labels(values: pa.Array, column: pa.Array) -> list[Any]:
    return [np.bincount(label_cells(column, values), minlength=len(values) + 2)]


class LabelProbe:
    GLANCE, REST, CLOSER = 0.25, 0.25, 1.2

    def __init__(self, column: int, field: pa.Field, declared: Declared, is_target: bool) -> None:
        self.column, self.field = column, field
        self.share = CLASS_SHARE if is_target else LABEL_SHARE
        listed = [False, True] if pa.types.is_boolean(field.type) else declared.categories
        self.public = listed is not None
        self.cost = 0.5 if self.public else self.GLANCE + self.REST + self.CLOSER
        values = [value for value in listed or [] if value is not None]
        self.values = types.typed(values, field.name, field.type).unique()

    def first_pass(self) -> Counter:
        return count_nothing if self.public else partial(_label_candidates, self.share)

    def second_pass(self, counted: list[Any], allowance: Allowance) -> Counter:
        if not self.public:
            self.values = counted[0].sort()  # the order in which they came would tell of rows
        return partial(_count_labels, self.values)

    def glance(self, counted: list[Any], allowance: Allowance) -> bool:
        """A cheap first look. Returns whether labels seem to be left, worth a closer one."""
        self.exact = counted[0]
        if self.public:
            return False
        self._look(allowance, self.GLANCE, self.REST)
        return bool(self.sigma and self.rest[0] > 1.5 * self.rest_sigma)

    def look_closer(self, allowance: Allowance, cost: float) -> None:
        self._look(allowance, 0.9 * cost, 0.1 * cost)

    def finish(self, counted: list[Any], allowance: Allowance) -> Feature:
        if self.public:
            noisy, sigma = allowance.counts("categories", self.exact, self.cost)
            values, common = self.values, np.maximum(noisy[:-2], max(sigma / 4, 1e-9))
            rest = live_special(noisy[-2:], sigma, [False, self.field.nullable])
        else:
            values, common, sigma = self.kept, self.common, self.sigma
            rest = live_special(self.rest, self.rest_sigma, [True, self.field.nullable])
            if not len(values) and not rest.any():
                rest[0] = 1
        weights = np.r_[common, rest]
        codes = np.arange(len(weights))
        return Labels(column=self.column, values=values, weights=weights, sigma=sigma, codes=codes)

    def _look(self, allowance: Allowance, cost: float, rest_cost: float) -> None:
        exact, candidates = self.exact, self.values.to_numpy(zero_copy_only=False)
        kept, self.common, self.sigma = allowance.frequent(
            "categories", candidates, exact[:-2], cost, self.share
        )
        self.kept = pa.array(kept, self.field.type)
        left = exact[:-1].sum() - exact[np.searchsorted(candidates, kept)].sum()
        self.rest, self.rest_sigma = allowance.counts(
            "rare labels and nulls", np.array([left, exact[-1]]), rest_cost
        )


def _count_nulls(column: pa.Array) -> list[Any]:
    return [np.array([len(column) - column.null_count, column.null_count])]


class FreshProbe:
    """For a column whose role is known: only its nulls are counted."""

    cost, public = 0.2, True

    def __init__(self, column: int, field: pa.Field, role: Role) -> None:
        self.column, self.field, self.role = column, field, role

    def first_pass(self) -> Counter:
        return count_nothing

    def second_pass(self, counted: list[Any], allowance: Allowance) -> Counter:
        return _count_nulls

    def finish(self, counted: list[Any], allowance: Allowance) -> Feature:
        noisy, sigma = allowance.counts("rare labels and nulls", counted[0], self.cost)
        weights = live_special(noisy, sigma, [True, self.field.nullable])
        weights[0] += not weights.any()
        return Fresh(
            column=self.column, weights=weights, sigma=sigma, codes=np.arange(2), role=self.role
        )
