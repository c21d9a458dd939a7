"""One entry for every kind of table."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from synthlake.columns.names import require_distinct
from synthlake.config import ResampleSettings
from synthlake.engines.tables import is_spark
from synthlake.errors import DataError
from synthlake.rebalance import local, methods
from synthlake.rebalance.outcome import Outcome


def resample(table: Any, settings: ResampleSettings) -> tuple[Any, Outcome]:
    """The same kind of table back: the real rows that are kept, then the new ones."""
    methods.check(settings)
    if isinstance(table, pa.Table):
        made, found = local.resample_arrow(table, settings, np.arange(len(table)))
        return made, found.outcome
    if not (isinstance(table, pd.DataFrame) or is_spark(table)):
        raise DataError(f"Pass a pandas or Spark DataFrame, not a {type(table).__name__}.")
    require_distinct([str(name) for name in table.columns])
    if isinstance(table, pd.DataFrame):
        return local.resample_frame(table, settings)
    from synthlake.rebalance.spark import resample_spark

    return resample_spark(table, settings)
