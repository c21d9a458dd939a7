"""Group metrics of a table that holds predictions. Spark only counts, so any size will do."""

from typing import Any

import numpy as np
import pandas as pd

from synthlake.columns.names import require_columns
from synthlake.engines.tables import is_spark
from synthlake.errors import ConfigError, DataError
from synthlake.measures.groups import GroupMetrics

MAX_GROUPS = 1000  # bounds what Spark sends to the driver


def group_metrics(
    table: Any,
    target: str,
    prediction: str,
    protected: str,
    positive: Any = None,
    threshold: float | None = None,
) -> GroupMetrics:
    """Rates and gaps by group, from a pandas or Spark DataFrame. Rows with a null are left out.

    `prediction` holds classes or, with `threshold`, the probability of the `positive` class, which
    by default is the later of the two in order: True, 1 or "yes".
    """
    if not (is_spark(table) or isinstance(table, pd.DataFrame)):
        raise DataError(f"Pass a pandas or Spark DataFrame, not a {type(table).__name__}.")
    require_columns(
        list(table.columns), target=[target], prediction=[prediction], protected=[protected]
    )
    count = _on_spark if is_spark(table) else _on_pandas
    cells = count(table, [protected, target, prediction], threshold)
    groups, classes = (sorted({cell[place] for cell in cells}) for place in (0, 1))
    if threshold is None:
        classes = list(dict.fromkeys([*classes, *(cell[2] for cell in cells)]))
    if not cells or len(classes) > 2 or len(groups) > MAX_GROUPS:
        raise DataError(
            f"Group metrics need some rows, two classes, and at most {MAX_GROUPS:,} groups. Pass a "
            "`threshold` if the predictions are probabilities, and cut a number into ranges."
        )
    if positive is None and len(classes) == 1 and classes[0] not in (0, 1):
        raise ConfigError("The table has one class. Say which is `positive`.")
    if positive is None:
        positive = max(classes) if len(classes) == 2 else 1
    if len(classes) == 2 and positive not in classes:
        raise ConfigError(f"The positive class {positive!r} is not one of {classes}.")
    counts = np.zeros((len(groups), 2, 2), int)
    places = {group: place for place, group in enumerate(groups)}
    for group, truth, said, rows in cells:
        flagged = said == positive if threshold is None else said
        counts[places[group], int(truth == positive), int(flagged)] += rows
    return GroupMetrics(groups, counts)


def _on_pandas(table: pd.DataFrame, names: list[str], threshold: float | None) -> list[Any]:
    rows = table[names].set_axis(range(3), axis=1).dropna()
    if threshold is not None:
        if not pd.api.types.is_numeric_dtype(rows[2]):
            raise DataError(f"With a threshold, {names[2]!r} must hold probabilities.")
        rows[2] = rows[2] > threshold
    return [(*key, size) for key, size in rows.groupby([0, 1, 2], observed=True).size().items()]


def _on_spark(table: Any, names: list[str], threshold: float | None) -> list[Any]:
    from synthlake.engines.spark_frames import hidden_errors, quoted

    rows = table.select(*map(quoted, names)).toDF("group", "truth", "said").dropna()
    if threshold is not None:
        rows = rows.withColumn("said", rows["said"] > threshold)
    with hidden_errors():
        return list(rows.groupBy(*rows.columns).count().limit(4 * MAX_GROUPS + 1).collect())
