"""The charged steps that read every row of a source: the check of its unit, and its types."""

import uuid

import numpy as np
import pyarrow as pa

from synthlake.engines.engine import Engine
from synthlake.lakehouse.sources import Source
from synthlake.model.plan import Plan
from synthlake.privacy.ledger import Ledger, NoGuarantee


def typed_rows(source: Source, table: Engine, plan: Plan, ledger: Ledger | None) -> Engine:
    """The prepared `table`, typed and filtered, unless customers repeat in its source."""
    given = {name: declared.type for name, declared in plan.settings.declare.items()}
    if source.condition is None or not ledger or plan.settings.unit:
        plan.check_unit(source.table, ledger)  # first, so that a stop costs little
        return source.with_types(table, ledger or NoGuarantee(), given)
    # A text file's filter waits for its types, and may leave one row of each customer's many.
    # The rows carry their places through it, to find them again among all the columns.
    text, place = table.local(), f"place_{uuid.uuid4().hex}"
    places = np.arange(text.count())
    numbered = text.with_rows(text.rows.append_column(place, pa.array(places.astype(str))))
    typed = source.with_types(numbered, ledger, given | {place: "integer"}).local()
    plan.check_unit(source.table.local().where(np.isin(places, typed.rows[place])), ledger)
    return typed.select(table.schema.names)
