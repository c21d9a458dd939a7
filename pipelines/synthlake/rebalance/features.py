"""Which columns measure a row, and rows as points in the space that they span."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from synthlake.columns import types
from synthlake.config import ResampleSettings
from synthlake.distance.view import View, identifiers


@dataclass(frozen=True)
class Features:
    """Columns by position. Any in neither list is carried over from a real row as it is."""

    numbers: list[int]
    labels: list[int]
    unmeasured: list[int]  # numbers that new rows interpolate but that no distance uses
    scale: bool

    @staticmethod
    def of(rows: pa.Table, settings: ResampleSettings) -> "Features":
        """Sort the columns by type, leaving out the target, identifiers and those to ignore."""
        skipped = {settings.target, settings.time, *settings.ignore}
        skipped |= set(identifiers(rows)) - set(settings.categorical)
        numbers: list[int] = []
        labels: list[int] = []
        for index, field in enumerate(rows.schema):
            if field.name in skipped or not (parts := types.parts(field.type)):
                continue
            coded = field.name in settings.categorical or types.is_categorical(field)
            (labels if coded or parts == ("label",) else numbers).append(index)
        regression = settings.method == "smoter"
        named = [name for name in (settings.target, settings.time) if name and regression]
        return Features(
            numbers, labels, list(map(rows.schema.get_field_index, named)), settings.scale
        )

    @property
    def measured(self) -> list[int]:
        """The columns that count in a distance, numbers first."""
        return [*self.numbers, *self.labels]

    def space(self, reference: pa.Table) -> "Space":
        """The space that has the scales and labels of the reference rows."""
        rows = reference.select(self.measured)
        labels = rows.schema.names[len(self.numbers) :]
        return Space(View.of(rows, "standard" if self.scale else "none", labels), self.measured)


@dataclass(frozen=True)
class Space:
    """Turns whole rows into what a classifier or a neighbour search takes."""

    view: View
    columns: list[int]

    def matrix(self, rows: pa.Table | pa.RecordBatch) -> np.ndarray:
        """A column each, with labels as codes."""
        return self.view.matrix(rows.select(self.columns))

    def points(self, rows: pa.Table | pa.RecordBatch) -> np.ndarray:
        """Scaled numbers and one-hot labels, between which distance is Euclidean."""
        return self.view.points(self.matrix(rows))
