"""Choose the engine for what a user passes."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from synthlake.engines import frames
from synthlake.engines.engine import Engine, KeySource
from synthlake.engines.local import LocalTable
from synthlake.errors import DataError


def seeded_keys(seed: int) -> KeySource:
    """Keys that repeat, for work that carries no guarantee."""
    rng = np.random.default_rng(seed)
    return lambda size: rng.integers(-(2**63), 2**63, size)


def as_table(data: Any, draw_keys: KeySource) -> Engine:
    if isinstance(data, pd.DataFrame):
        require_distinct([str(name) for name in data.columns])
        return LocalTable.keyed(frames.to_arrow(data), draw_keys)
    if isinstance(data, pa.Table):
        return LocalTable.keyed(data, draw_keys)
    if hasattr(type(data), "mapInArrow"):
        from synthlake.engines.spark import SparkTable

        require_distinct(data.columns)
        return SparkTable.keyed(data, draw_keys)
    raise DataError(f"Pass a pandas or Spark DataFrame, not a {type(data).__name__}.")


def require_distinct(names: list[str]) -> None:
    if not names:
        raise DataError("The table has no columns. Check the source.")
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError(f"{count} columns are named {name!r}. Give each its own name.")
