"""Resampling a table in this process."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from synthlake.columns import types
from synthlake.columns.names import require_columns
from synthlake.config import ResampleSettings
from synthlake.engines import frames
from synthlake.engines.local import LocalTable
from synthlake.engines.tables import seeded_keys
from synthlake.errors import ConfigError, DataError
from synthlake.rebalance import methods, undersampling
from synthlake.rebalance.features import Features
from synthlake.rebalance.outcome import Outcome
from synthlake.rebalance.oversampling import HIGH, LOW, MARKS, USUAL, oversample, target_size


def check(schema: pa.Schema, settings: ResampleSettings) -> None:
    """Raise ConfigError if the settings do not fit the table's columns and types."""
    named = settings.model_dump(include={"ignore", "categorical"})
    require_columns(schema.names, target=[settings.target], time=[settings.time], **named)
    parts = types.parts(schema.field(settings.target).type)
    if not parts or (settings.method == "smoter" and parts != ("number",)):
        wanted = "numbers" if settings.method == "smoter" else "labels or numbers"
        raise ConfigError(f"The target {settings.target!r} must hold {wanted}. Cast it.")
    if settings.time and types.parts(schema.field(settings.time).type) in ((), ("label",)):
        raise ConfigError(
            f"The time {settings.time!r} must be a date, timestamp or number. Cast it."
        )
    if settings.mark and (taken := set(MARKS.names) & {name.lower() for name in schema.names}):
        raise ConfigError(
            f"Marking adds the column {min(taken)!r}, which the table has. Rename it."
        )


class LocalClasses:
    """An Arrow table by class. `codes` has each row's place in `labels`, or -1 for none."""

    def __init__(self, rows: pa.Table, settings: ResampleSettings, ids: np.ndarray) -> None:
        target, self._rows, self.ids = rows[settings.target].combine_chunks(), rows, ids
        if pa.types.is_floating(target.type):
            target = pc.if_else(pc.is_nan(target), None, target)
        if settings.method == "smoter":
            numbers, (low, high) = target.cast(pa.float64(), safe=False), settings.thresholds
            target = pc.if_else(
                pc.less(numbers, low), LOW, pc.if_else(pc.greater(numbers, high), HIGH, USUAL)
            )
        labels = target.drop_null().unique().sort()
        self.codes = pc.index_in(target, labels).fill_null(-1).to_numpy()
        self.labels = labels.to_pylist()
        self.counts = dict(zip(self.labels, np.bincount(self.codes + 1)[1:].tolist(), strict=True))

    def rows(self, label: Any) -> tuple[pa.Table, np.ndarray]:
        """A class's rows, and their ids."""
        chosen = np.flatnonzero(self.codes == self.labels.index(label))
        return self._rows.take(chosen), self.ids[chosen]

    def table(self, without: Any = None) -> LocalTable:
        """The rows of every class but the one named."""
        left_out = -1 if without is None else self.labels.index(without)
        kept = (self.codes >= 0) & (self.codes != left_out)
        return LocalTable.keyed(self._rows.filter(kept), seeded_keys(0))


@dataclass(frozen=True)
class Resampled:
    """What a resampling keeps and adds, before the two are joined."""

    kept: np.ndarray  # which real rows
    new: pa.Table  # with the marks, if they were asked for
    outcome: Outcome


def resample_rows(rows: pa.Table, settings: ResampleSettings, ids: np.ndarray) -> Resampled:
    """Oversample and then undersample, as the method asks. `ids` name the rows in the marks."""
    check(rows.schema, settings)
    if settings.time and rows[settings.time].null_count:
        raise DataError(f"The time {settings.time!r} has nulls. Fill them, or drop those rows.")
    classes, recipe = LocalClasses(rows, settings, ids), methods.find(settings.method)
    batches, codes, copies = [], [classes.codes], [np.zeros(0, bool)]
    for new_rows in oversample(classes, settings):
        for chunk in map(new_rows.chunk, range(new_rows.chunks)):
            batches.append(chunk.marked(settings.mark))
            copies.append(chunk.copies)
        codes.append(np.full(new_rows.size, classes.labels.index(new_rows.label)))
    schema = pa.schema([*rows.schema, *(MARKS if settings.mark else ())])
    new = pa.Table.from_batches(batches, schema)
    every = np.concatenate(codes)  # the class of each real row, and then of each new one
    kept = np.ones(len(every), bool)
    if recipe.undersampler:
        known = every >= 0

        def points() -> np.ndarray:
            space = Features.of(rows, settings).space(rows)
            if not space.columns:
                raise DataError("No column is left to measure rows by. Check `ignore`.")
            return space.view.points(np.vstack([space.matrix(rows), space.matrix(new)])[known])

        spared = None if recipe.oversampler else int(np.argmin(list(classes.counts.values())))
        most, rng = target_size(classes.counts, settings), np.random.default_rng(settings.seed)
        undersample = getattr(undersampling, recipe.undersampler)
        kept[known] = undersample(undersampling.Candidates(points, every[known], spared, most, rng))
        new = new.filter(kept[len(rows) :])
    after = np.bincount(every[kept] + 1, minlength=len(classes.labels) + 1)[1:].tolist()
    copied = int(np.concatenate(copies)[kept[len(rows) :]].sum())
    outcome = Outcome(
        classes.counts, dict(zip(classes.labels, after, strict=True)), len(new), copied
    )
    return Resampled(kept[: len(rows)], new, outcome)


def resample_arrow(
    rows: pa.Table, settings: ResampleSettings, ids: np.ndarray
) -> tuple[pa.Table, Resampled]:
    """The real rows that are kept, then the new ones."""
    found = resample_rows(rows, settings, ids)
    if settings.mark:
        marks = np.zeros(len(rows), bool), ids, *[pa.nulls(len(rows), pa.int64())] * 2
        rows = pa.table([*rows.columns, *marks], schema=found.new.schema)
    real = rows if found.kept.all() else rows.filter(found.kept)
    return pa.concat_tables([real, found.new]), found


def resample_frame(frame: pd.DataFrame, settings: ResampleSettings) -> tuple[pd.DataFrame, Outcome]:
    """Arrow gives plain numbers back exactly and fast. Other real values never pass through it."""
    rows, found = resample_arrow(frames.to_arrow(frame), settings, np.arange(len(frame)))
    others = {
        index: _joined(frame.iloc[found.kept, index], frames.to_series(found.new, index))
        for index, dtype in enumerate(frame.dtypes)
        if not (isinstance(dtype, np.dtype) and dtype.kind in "fiub")
    }
    for index in range(frame.shape[1] + 1, rows.num_columns):  # the ids among the marks
        others[index] = rows[index].to_pandas(types_mapper=lambda _: pd.Int64Dtype())
    # Those columns go through Arrow as placeholders, and are put in afterwards.
    blank = pa.array(np.zeros(len(rows), np.uint8))
    columns = [blank if i in others else column for i, column in enumerate(rows.columns)]
    both = pa.table(columns, rows.column_names).to_pandas(use_threads=False)
    for index, series in others.items():
        both.isetitem(index, series)
    both.columns = [*frame.columns, *MARKS.names] if settings.mark else frame.columns
    return both, found.outcome


def _joined(real: pd.Series, new: pd.Series) -> pd.Series:
    dtype = real.dtype
    if isinstance(dtype, pd.CategoricalDtype):  # a synthesizer may add a label for rare ones
        if isinstance(dtype.categories, pd.IntervalIndex):  # whose labels went through as text
            new = new.cat.rename_categories({str(band): band for band in dtype.categories})
        if len(added := new.cat.categories.difference(dtype.categories)):
            dtype = pd.CategoricalDtype(dtype.categories.append(added), dtype.ordered)
        new = new.astype(object)
    return pd.concat([real.astype(dtype), new.astype(dtype)], ignore_index=True)
