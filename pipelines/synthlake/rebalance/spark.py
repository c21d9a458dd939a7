"""Resampling a Spark table. Minority classes come to the driver, and executors make new rows."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, FloatType

from synthlake.config import ResampleSettings
from synthlake.engines.spark import SparkTable
from synthlake.engines.spark_frames import flat_columns, from_arrow, generate, hidden_errors, quoted
from synthlake.engines.spark_schemas import arrow_schema
from synthlake.engines.tables import seeded_keys
from synthlake.errors import DataError
from synthlake.rebalance import local, methods
from synthlake.rebalance.outcome import Outcome
from synthlake.rebalance.oversampling import (
    HIGH,
    LOW,
    MARKS,
    MAX_CLASSES,
    USUAL,
    NewRows,
    oversample,
    target_size,
)

MAX_DRIVER_CELLS = 30_000_000  # 240 MB of numbers, of which a search holds several copies
CHUNKS_CHECKED = 4  # for copies; checking all would make every new row on the driver


class SparkClasses:
    """A Spark table by class. Making it counts the classes, in one job."""

    def __init__(self, frame: DataFrame, settings: ResampleSettings) -> None:
        self.frame, self.settings, self.label = frame, settings, quoted(settings.target)
        if isinstance(frame.schema[settings.target].dataType, FloatType | DoubleType):
            self.label = F.when(~F.isnan(self.label), self.label)
        if settings.method == "smoter":
            low, high = settings.thresholds
            rare = F.when(self.label < low, LOW).when(self.label > high, HIGH)
            self.label = rare.when(self.label.isNotNull(), USUAL)
        counted = frame.groupBy(self.label).count().limit(MAX_CLASSES + 2).collect()
        self.size = sum(count for _, count in counted)
        self.counts = dict(sorted((label, count) for label, count in counted if label is not None))
        # A Spark row has no number, so its id is a hash of its values.
        self.id = F.xxhash64(*(part for c in flat_columns(frame) for part in (c, c.isNull())))

    def rows(self, label: Any) -> tuple[pa.Table, np.ndarray]:
        """A class's rows on the driver, and their ids."""
        return self.collect(self.label == label, self.counts[label], f"the class {label!r}")

    def table(self, without: Any = None) -> SparkTable:
        """The rows of every class but the one named, which stay in the cluster."""
        kept = self.label.isNotNull() if without is None else self.label != without
        return SparkTable.keyed(self.frame.where(kept), seeded_keys(0))

    def collect(self, condition: Column, size: int, what: str) -> tuple[pa.Table, np.ndarray]:
        """The `size` rows that meet a condition, and their ids, unless they are too many."""
        if size * len(self.frame.columns) > MAX_DRIVER_CELLS:
            raise DataError(
                f"{self.settings.method!r} brings {what} to the driver, and its {size:,} rows are "
                f"past the limit of {MAX_DRIVER_CELLS:,} cells. Choose fewer columns, take a "
                "sample, or use 'random_under' first."
            )
        *columns, ids = self.frame.where(condition).select("*", self.id).toArrow().columns
        return pa.table(columns, schema=arrow_schema(self.frame.schema)), ids.to_numpy()


def resample_spark(frame: DataFrame, settings: ResampleSettings) -> tuple[DataFrame, Outcome]:
    """The real rows that are kept and the new ones as a lazy DataFrame, and the counts."""
    schema, recipe = arrow_schema(frame.schema), methods.find(settings.method)
    local.check(schema, settings)
    with hidden_errors():
        classes = SparkClasses(frame, settings)
        most = target_size(classes.counts, settings)
        if not recipe.distributed or settings.time:
            rows, ids = classes.collect(F.lit(True), classes.size, "the whole table")
            made, found = local.resample_arrow(rows, settings, ids)
            return from_arrow(frame.sparkSession, made), found.outcome
        if recipe.undersampler:
            after = {label: min(count, most) for label, count in classes.counts.items()}
            return _marked(classes, _thinned(classes, most)), Outcome(classes.counts, after, 0, 0)
        planned = list(oversample(classes, settings))
    schema = pa.schema([*schema, *(MARKS if settings.mark else ())])
    parts = [
        generate(frame.sparkSession, schema, new.chunks, partial(_chunk, new, settings.mark))
        for new in planned
    ]
    after = classes.counts | {new.label: classes.counts[new.label] + new.size for new in planned}
    made, copies = sum(new.size for new in planned), sum(map(_copies, planned))
    estimated = any(new.chunks > CHUNKS_CHECKED for new in planned)
    outcome = Outcome(classes.counts, after, made, copies, estimated)
    return reduce(lambda left, right: left.union(right), parts, _marked(classes, frame)), outcome


def _chunk(new_rows: NewRows, mark: bool, number: int) -> pa.RecordBatch:
    return new_rows.chunk(number).marked(mark)


def _copies(new_rows: NewRows) -> int:
    numbers = np.unique(np.linspace(0, new_rows.chunks - 1, CHUNKS_CHECKED).round().astype(int))
    return round(np.concatenate([new_rows.chunk(n).copies for n in numbers]).mean() * new_rows.size)


def _marked(classes: SparkClasses, real: DataFrame) -> DataFrame:
    if not classes.settings.mark:
        return real
    null = F.lit(None).cast("long")
    marks = F.lit(False), F.when(F.lit(True), classes.id), null, null
    return real.select(
        "*", *(mark.alias(name) for mark, name in zip(marks, MARKS.names, strict=True))
    )


def _thinned(classes: SparkClasses, most: int) -> DataFrame:
    """Exactly `most` rows of each larger class. Only the draws near the cut are ever sorted."""
    names = [f"c{index}" for index in range(len(classes.frame.columns))]
    drawn = classes.frame.select("*", classes.label, F.rand(classes.settings.seed))
    drawn = drawn.toDF(*names, "label", "draw")
    kept = F.lit(True)
    for label, count in classes.counts.items():
        if count > most:
            margin = 8 * (math.sqrt(most) + 8)  # over eight standard deviations of the cut's place
            low, high = (most - margin) / count, (most + margin) / count
            draws = drawn.where(F.col("label") == label).select("draw")
            near = F.collect_list(F.when(F.col("draw").between(low, high), F.col("draw")))
            ((below, band),) = draws.agg(F.count_if(F.col("draw") < low), near).collect()
            cut = sorted(band)[most - below - 1]
            kept &= ~F.col("label").eqNullSafe(label) | (F.col("draw") <= cut)
    return drawn.where(kept).select(*names).toDF(*classes.frame.columns)
