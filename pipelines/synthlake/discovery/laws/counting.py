"""The two passes that count real rows against laws. Their results are exact, and for the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from synthlake.discovery.laws.candidates import States
from synthlake.discovery.sparse import Events
from synthlake.domain.domain import Domain
from synthlake.domain.features import Numbers
from synthlake.domain.laws import AtMost, Computed
from synthlake.domain.sheet import Sheet
from synthlake.domain.table import Batch

ROUNDING = 1.1  # ticks by which a real result may differ: its parts may have been rounded too


@dataclass(frozen=True)
class Counter:
    """Counts a batch of the source. Each of its results is a sum over the rows."""

    domain: Domain
    states: dict[str, States]
    pairs: Sequence[tuple[str, str]]
    laws: Sequence[AtMost | Computed]

    def tables_and_breaches(self, batch: Batch) -> list[Any]:
        """The table of each pair's states, and the rows that break each law."""
        rows = _Rows(self, batch)
        tables = [rows.table(*pair) for pair in self.pairs]
        return [tables, np.array([np.count_nonzero(rows.broken(law)) for law in self.laws])]

    def events(self, doubted: Sequence[np.ndarray], batch: Batch) -> Events:
        """An event for each law that a row breaks, and for each doubted set of cells that it is in.

        `doubted` has an array for each pair: sets × states × states.
        """
        rows = _Rows(self, batch)
        found = [np.flatnonzero(rows.broken(law)) for law in self.laws]
        for pair, sets in zip(self.pairs, doubted, strict=True):
            keys, flat = rows.keys(*pair), sets.reshape(len(sets), sets.shape[1] * sets.shape[2])
            inside = np.flatnonzero(flat.any(0)[keys])
            found += [inside[cells[keys[inside]]] for cells in flat]
        cells = np.repeat(np.arange(len(found)), list(map(len, found)))
        return Events.of(np.concatenate(found), cells, len(found))


class _Rows:
    """A batch, with each column's states and numbers worked out once."""

    def __init__(self, counter: Counter, batch: Batch) -> None:
        domain, self._counter = counter.domain, counter
        columns = dict(zip(domain.modelled.names, domain.read(batch), strict=True))
        self._sheet = Sheet(columns, domain.by_column)
        paired = {name for pair in counter.pairs for name in pair}
        self._states = {n: counter.states[n].of_cell[self._sheet.cells(n)] for n in paired}

    def keys(self, left: str, right: str) -> np.ndarray:
        return self._states[left] * len(self._counter.states[right].shares) + self._states[right]

    def table(self, left: str, right: str) -> np.ndarray:
        height, width = (len(self._counter.states[name].shares) for name in (left, right))
        return np.bincount(self.keys(left, right), minlength=height * width).reshape(height, width)

    def broken(self, law: AtMost | Computed) -> np.ndarray:
        if isinstance(law, AtMost):
            return law.broken(self._sheet)
        held, left, right = map(self._sheet.numbers, (law.column, *law.inputs))
        feature = self._sheet.features[law.column][0]
        assert isinstance(feature, Numbers)
        places = feature.axis.places
        with np.errstate(over="ignore", invalid="ignore"):
            result = left + right if law.is_sum else left * right
            allowed = (
                1e-6 * np.abs(held)
                if places is None
                else (ROUNDING if places else 0.5) / 10**places
            )
            return (np.abs(result - held) > allowed) | (np.isnan(result) != np.isnan(held))
