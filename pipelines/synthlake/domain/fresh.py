"""Columns that identify someone. Only whether they are null is learned; values are made up.

A made-up value is never checked against the real ones, since that would tell which are real.
Instead each has a form that real ones do not have.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthlake.config import Role
from synthlake.domain import types
from synthlake.domain.features import Feature

POOL = 2000
PREFIXES = {"id": "SYN-", "account": "SYN", "phone": "000-"}  # no number starts with 000
PROVIDERS = {"name": "name", "address": "address", "text": "sentence", "email": "user_name"}


@dataclass(frozen=True, kw_only=True)
class Fresh(Feature):
    """Its two cells are a value and null."""

    role: Role

    def cells(self, column: pa.Array) -> np.ndarray:
        return column.is_null().to_numpy(zero_copy_only=False).astype(np.int64)

    def binned(self, bins: int, least: float = 0) -> Self:
        return self._with_groups(np.zeros(0, np.int64))

    def decode(self, codes: np.ndarray, kind: pa.DataType, rng: np.random.Generator) -> pa.Array:
        """Placeholders, since a unique value needs the row's final number."""
        blank = pa.array(["" if types.is_text(kind) else 0, None]).cast(pa.string()).cast(kind)
        return blank.take(self.draw_cells(codes, rng))

    def fill(
        self, column: pa.Array, first: int, seed: int, locale: str, rng: np.random.Generator
    ) -> pa.Array:
        numbers = first + np.arange(len(column))
        if types.is_text(column.type):
            made = self._text(numbers + seed % 100_000 * 10**10, locale, rng)
        else:
            made = _numbers(column.type, numbers, seed)
        return pc.if_else(column.is_null(), column, made)

    def _text(self, numbers: np.ndarray, locale: str, rng: np.random.Generator) -> pa.Array:
        digits = pa.array(numbers).cast(pa.string())
        if self.role in PREFIXES:
            return pc.binary_join_element_wise(
                PREFIXES[self.role], pc.utf8_lpad(digits, 8, "0"), ""
            )
        words = _pool(PROVIDERS[self.role], locale).take(rng.integers(POOL, size=len(numbers)))
        if self.role == "email":
            return pc.binary_join_element_wise(words, ".", digits, "@synthetic.example", "")
        # Any plausible name is someone's. The star keeps it from being taken for theirs.
        return pc.binary_join_element_wise(words, "*", "")


def _numbers(kind: pa.DataType, numbers: np.ndarray, seed: int) -> pa.Array:
    """A sequence that starts high in the type, and is unique for as long as the type allows."""
    if pa.types.is_floating(kind):
        largest = 2**53 if kind == pa.float64() else 2**24
    else:
        largest = min(types.axis_for(kind, "number", 0).high, 2**53)
    start = 9 * 10**14 + seed % 100_000 * 10**10 if largest == 2**53 else largest // 2
    made = pa.array((start + numbers) % largest + 1)
    return (made.cast(pa.decimal128(38, 0)) if pa.types.is_decimal(kind) else made).cast(kind)


@cache
def _pool(provider: str, locale: str) -> pa.Array:
    from faker import Faker

    faker = Faker(locale, use_weighting=False)
    faker.seed_instance(0)
    return pa.array([getattr(faker, provider)().replace("\n", ", ") for _ in range(POOL)])
