"""The charged steps that read every row of a source: the check of its unit, and its types."""

import uuid
from dataclasses import replace

import numpy as np
import pyarrow as pa

from synthlake.lakehouse.sources import Source
from synthlake.model.fitting import Fitting
from synthlake.privacy.mechanisms import NoGuarantee


def with_types(source: Source, fitting: Fitting) -> Fitting:
    """The fit of a source's rows once they are typed and filtered, unless its customers repeat."""
    settings, ledger = fitting.plan.settings, fitting.ledger
    given = {name: declared.type for name, declared in settings.declare.items()}
    if source.condition is None or not ledger or settings.unit:
        fitting = fitting.with_unit_checked()  # first, so that a stop costs little
        table = source.with_types(fitting.table, ledger or NoGuarantee(), given)
    else:
        # A text file's filter waits for its types, and may leave one row of each customer's many.
        # The rows carry their places through it, to find them again among all the columns.
        text, place = fitting.table.local(), f"place_{uuid.uuid4().hex}"
        places = np.arange(text.count())
        numbered = text.with_rows(text.rows.append_column(place, pa.array(places.astype(str))))
        typed = source.with_types(numbered, ledger, given | {place: "integer"}).local()
        kept = source.table.local().where(np.isin(places, typed.rows[place]))
        fitting = replace(fitting, unchecked=kept).with_unit_checked()
        table = typed.select(text.schema.names)
    fitting.plan.check_types(table.schema)
    return replace(fitting, table=table)
