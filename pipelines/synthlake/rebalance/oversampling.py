"""The new rows of each minority class, in numbered chunks that any engine makes alike."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from synthlake.columns import types
from synthlake.config import FitSettings, ResampleSettings, checked
from synthlake.engines.engine import Engine
from synthlake.errors import ConfigError, DataError, SynthlakeWarning
from synthlake.methods import METHODS as SYNTHESIZERS
from synthlake.rebalance import methods
from synthlake.rebalance.building import Parents
from synthlake.rebalance.features import Features
from synthlake.rebalance.minority import Draw, MinorityClass
from synthlake.sampling.sampler import CHUNK_ROWS, Sampler

MAX_CLASSES = 200  # a target with more values is most likely a number or an id
# The columns that `mark` adds: a real row has its own id, and a new row its parents'.
MARKS = pa.schema(
    {
        "is_synthetic": pa.bool_(),
        "row_id": pa.int64(),
        "seed_id": pa.int64(),
        "partner_id": pa.int64(),
    }
)
USUAL, LOW, HIGH = "usual", "rare and low", "rare and high"  # the classes of a numeric target


class Classes(Protocol):
    """A table by class, in either engine. Rows with a null target are in none."""

    counts: dict[Any, int]

    def rows(self, label: Any) -> tuple[pa.Table, np.ndarray]:
        """A class's rows in this process, and their ids."""

    def table(self, without: Any = None) -> Engine:
        """The rows of every class but the one named, left where they are."""


@dataclass(frozen=True)
class Chunk:
    """Some new rows, with the ids of their parents where they have any."""

    rows: pa.RecordBatch
    copies: np.ndarray  # which of them equal a real row
    seed_ids: np.ndarray | None = None
    partner_ids: np.ndarray | None = None

    def marked(self, mark: bool) -> pa.RecordBatch:
        """The rows, with the columns of MARKS if `mark` is set."""
        if not mark:
            return self.rows
        size = len(self.rows)
        ids = [
            pa.nulls(size, pa.int64()) if found is None else found
            for found in (None, self.seed_ids, self.partner_ids)
        ]
        schema = pa.schema([*self.rows.schema, *MARKS])
        return pa.record_batch([*self.rows.columns, np.ones(size, bool), *ids], schema=schema)


@dataclass(frozen=True)
class NewRows:
    """The `size` new rows of one class. `chunk` makes any part of them, on any machine."""

    label: Any
    size: int
    chunk: Callable[[int], Chunk]

    @property
    def chunks(self) -> int:
        """How many chunks there are."""
        return -(-self.size // CHUNK_ROWS)


def target_size(counts: dict[Any, int], settings: ResampleSettings) -> int:
    """The rows that a class is oversampled or undersampled to, given each class's count."""
    if len(counts) < 2:
        remedy = "Move the thresholds." if settings.method == "smoter" else "Check the target."
        raise DataError(
            f"Rebalancing needs two classes of {settings.target!r}, and the table has "
            f"{', '.join(map(repr, counts)) or 'none'}{' alone' * len(counts)}. {remedy}"
        )
    if len(counts) > MAX_CLASSES:
        raise DataError(
            f"{settings.target!r} has over {MAX_CLASSES} values, too many to be classes. For a "
            "number, use 'smoter' with rare_above or rare_below."
        )
    if methods.find(settings.method).oversampler:
        return round(max(counts.values()) * settings.ratio)
    return round(min(counts.values()) / settings.ratio)


def oversample(classes: Classes, settings: ResampleSettings) -> Iterator[NewRows]:
    """Plan the new rows of each class that is below the target size. None is made yet."""
    recipe, wanted = methods.find(settings.method), target_size(classes.counts, settings)
    short = {label: wanted - count for label, count in classes.counts.items() if count < wanted}
    if not recipe.oversampler or not short:
        return
    for label in short:
        if classes.counts[label] < 2:
            raise DataError(
                f"The class {label!r} has 1 row, and new rows need at least 2 to come from. "
                "Drop it or merge it with another."
            )
    if recipe.oversampler in SYNTHESIZERS:
        yield from _synthesized(classes, short, settings)
        return
    for number, (label, size) in enumerate(short.items()):
        rows, ids = classes.rows(label)
        features = Features.of(rows, settings)
        other_count = sum(classes.counts.values()) - len(rows)
        if not features.measured and recipe.oversampler != "copies":
            raise DataError(
                "No column is left to measure rows by. Check `ignore`, or use 'random'."
            )
        other_rows = partial(classes.table, label)
        minority = MinorityClass(label, rows, features, settings, other_rows, other_count)
        maker = _Maker(recipe.plan(minority), minority.parents, ids, size, (settings.seed, number))
        yield NewRows(label, size, maker)


@dataclass(frozen=True)
class _Maker:
    draw: Draw
    parents: Parents
    ids: np.ndarray
    size: int
    seed: tuple[int, int]

    def __call__(self, number: int) -> Chunk:
        rng = np.random.default_rng([*self.seed, number])
        places = np.arange(number * CHUNK_ROWS, min((number + 1) * CHUNK_ROWS, self.size))
        quantiles = (places + rng.random(len(places))) / self.size
        placements = self.draw(quantiles, places, rng)
        partners = None if placements.partners is None else self.ids[placements.partners]
        return Chunk(*self.parents.build(placements, rng), self.ids[placements.seeds], partners)


def _synthesized(
    classes: Classes, short: dict[Any, int], settings: ResampleSettings
) -> Iterator[NewRows]:
    """One model of the whole table, asked for each minority class."""
    from synthlake.model.fitting import Fitting
    from synthlake.model.plan import Plan

    table = classes.table()
    if types.parts(table.schema.field(settings.target).type) not in (("label",), ("number",)):
        raise ConfigError("A synthesizer needs a target of labels or numbers. Cast it to text.")
    given = settings.model_dump(include={"method", "target", "seed", "options", "epsilon"})
    declare = {settings.target: {"categories": list(classes.counts)}}
    plan = Plan.of(checked(FitSettings, given | {"declare": declare, "unit": "row"}))
    model = Fitting.of(plan, table).run()
    for note in model.notes:
        warnings.warn(note, SynthlakeWarning, stacklevel=2)
    for number, (label, size) in enumerate(short.items()):
        real, _ = classes.rows(label)
        sampler = model.sampler(size, settings.seed + number, {settings.target: label}, source=real)
        yield NewRows(label, size, _Sampled(sampler, real))


@dataclass(frozen=True)
class _Sampled:
    sampler: Sampler
    real: pa.Table

    def __call__(self, number: int) -> Chunk:
        import pandas as pd

        rows = self.sampler.chunk(number)
        both = pa.concat_tables([pa.table(rows), self.real]).to_pandas()
        hashes = pd.util.hash_pandas_object(both, index=False).to_numpy()
        return Chunk(rows, np.isin(hashes[: len(rows)], hashes[len(rows) :]))
