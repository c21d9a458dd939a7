"""A batch's columns by name, in the forms that laws are checked on. Each is worked out once."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from synthlake.columns import formulas
from synthlake.domain.features import Feature

Features = Mapping[str, Sequence[Feature]]  # of each column; a timestamp has two


class Sheet:
    """Columns as Arrow arrays, as cells of their features, and as numbers."""

    def __init__(self, columns: Mapping[str, pa.Array], features: Features) -> None:
        self.features, self._columns = features, dict(columns)
        self._cells: dict[str, np.ndarray] = {}
        self._numbers: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> pa.Array:
        return self._columns[name]

    def __setitem__(self, name: str, column: pa.Array) -> None:
        self._columns[name] = column
        self._cells.pop(name, None)
        self._numbers.pop(name, None)

    def named(self, names: Sequence[str]) -> dict[str, pa.Array]:
        """Some of the columns."""
        return {name: self[name] for name in names}

    def cells(self, name: str) -> np.ndarray:
        """Each row's cell. A timestamp's is that of its day."""
        if name not in self._cells:
            self._cells[name] = self.features[name][0].cells(self[name])
        return self._cells[name]

    def numbers(self, name: str) -> np.ndarray:
        """As `magnitudes`."""
        if name not in self._numbers:
            self._numbers[name] = magnitudes(self[name])
        return self._numbers[name]


class Trial(Sheet):
    """Some rows of a sheet, where one column has the values of other rows."""

    def __init__(self, whole: Sheet, rows: np.ndarray, moved: str, sources: np.ndarray) -> None:
        super().__init__({}, whole.features)
        self._whole, self._rows, self._moved, self._sources = whole, rows, moved, sources

    def __getitem__(self, name: str) -> pa.Array:
        return (
            super().__getitem__(name)
            if name in self._columns
            else self._whole[name].take(self._places(name))
        )

    def cells(self, name: str) -> np.ndarray:
        return (
            super().cells(name)
            if name in self._columns
            else self._whole.cells(name)[self._places(name)]
        )

    def numbers(self, name: str) -> np.ndarray:
        return (
            super().numbers(name)
            if name in self._columns
            else self._whole.numbers(name)[self._places(name)]
        )

    def _places(self, name: str) -> np.ndarray:
        return self._sources if name == self._moved else self._rows


def magnitudes(column: pa.Array, by_day: bool = False) -> np.ndarray:
    """Numbers, or days since 1970, as floats. A null is NaN."""
    found = formulas.as_operand(column).to_numpy(zero_copy_only=False)
    return np.floor(found) if by_day else found
