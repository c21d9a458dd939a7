"""Which commits of a Delta table wrote its rows, and the notes that say who made them."""

import json
from dataclasses import dataclass
from typing import Any, Self

# Commits that leave the rows as they are. Databricks makes some of these unasked.
HOUSEKEEPING = (
    "CLUSTER BY",
    "COMPUTE STATS",
    "OPTIMIZE",
    "REORG",
    "ROW TRACKING BACKFILL",
    "SET TBLPROPERTIES",
    "UNSET TBLPROPERTIES",
    "UPGRADE PROTOCOL",
    "VACUUM END",
    "VACUUM START",
)
# Delta drops `userMetadata` from the commit that creates a named table (delta-io/delta#2037), but
# records that commit's table properties.
NOTE_PROPERTY = "synthlake.note"


@dataclass(frozen=True)
class Write:
    """A commit that changed a table's rows, and the note that `DeltaTable.write` gave it."""

    version: int
    note: str | None

    @classmethod
    def of(cls, commit: dict[str, Any]) -> Self:
        """The write that a row of DESCRIBE HISTORY stands for."""
        note = commit["userMetadata"]
        # Later commits repeat the table's properties, whoever made them.
        if not note and commit["operation"] == "CREATE TABLE AS SELECT":
            properties = json.loads(commit["operationParameters"].get("properties", "{}"))
            note = properties.get(NOTE_PROPERTY)
        return cls(commit["version"], note)
