"""A budget that remembers: every fit under one name, in a Delta table.

Each fit is charged in full before it starts, so one that dies midway stays charged. The total is
the plain sum of ε and of δ, which holds however each fit was chosen.
"""

import math
import random
import time
import uuid
from dataclasses import dataclass
from typing import Any

from synthlake.config import BudgetSettings
from synthlake.errors import BudgetError
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.session import get_session, home, on_databricks

FORMAT = 1
ATTEMPTS = 8


@dataclass(frozen=True)
class Total:
    name: str
    epsilon: float
    delta: float
    fits: int


class StoredLedger:
    def __init__(self, settings: BudgetSettings, default_name: str = "") -> None:
        self.name, self.cap = settings.name or default_name, settings.cap
        default = "synthlake_ledger" if on_databricks() else str(home() / "ledger")
        self.table = DeltaTable.at(settings.ledger or default)

    def entries(self) -> list[dict[str, Any]]:
        if not self.table.exists():
            self.table.check_free(overwrite=False)
            return []
        frame = self.table.read()
        if not {"format", "budget", "entry"} <= set(frame.columns):
            raise BudgetError(f"{self.table} is not a Synthlake ledger. Name another table.")
        entries = [row.asDict() for row in frame.where(frame["budget"] == self.name).collect()]
        if any(entry["format"] > FORMAT for entry in entries):
            raise BudgetError(f"A newer Synthlake wrote to the ledger {self.table}. Upgrade.")
        return entries

    def check(self, epsilon: float, entries: list[dict[str, Any]] | None = None) -> None:
        if self.cap is None:
            return
        spent = self._total(self.entries() if entries is None else entries).epsilon
        if spent + epsilon > self.cap * (1 + 1e-9):
            raise BudgetError(
                f"The budget {self.name!r} has spent ε = {spent:g} of its cap of {self.cap:g}, so "
                f"a fit at ε = {epsilon:g} is refused. Sample the saved model, which is free."
            )

    def charge(
        self, epsilon: float, delta: float, method: str, run_id: str, kind: str = "fit"
    ) -> Total:
        """Record a fit, unless it would pass the cap. A `sweep` is recorded but not counted."""
        from py4j.protocol import Py4JJavaError
        from pyspark.errors import PySparkException

        entry = {
            "format": FORMAT,
            "budget": self.name,
            "entry": uuid.uuid4().hex,
            "kind": kind,
            "epsilon": float(epsilon),
            "delta": float(delta),
            "method": method,
            "run_id": run_id,
        }
        with self.table.locked():
            for attempt in range(ATTEMPTS):
                entries = self.entries()
                if any(found["entry"] == entry["entry"] for found in entries):
                    return self._total(entries)
                if kind == "fit":
                    self.check(epsilon, entries)
                try:
                    self._append(entry, len(entries))
                except (PySparkException, Py4JJavaError):
                    time.sleep(random.random() * attempt)  # another job got there first
                    continue
                if self.table.folder and not on_databricks():  # the lock let no one else in
                    return self._total([*entries, entry])
        raise BudgetError(
            f"Could not write to the ledger {self.table}. Check the right to write to it."
        )

    def _append(self, entry: dict[str, Any], earlier: int) -> None:
        """Appends never conflict, but two with the same application and version cannot both land:
        Delta fails or skips the later. So this lands only while the budget has `earlier` entries.
        """
        from pyspark.sql import functions as F

        spark = get_session()  # before any column is made, which needs one to be running
        columns = [F.lit(value).alias(name) for name, value in entry.items()]
        row = spark.range(0, 1, 1, 1).select(*columns, F.current_timestamp().alias("time"))
        version = {"txnAppId": f"synthlake:{self.name}", "txnVersion": str(earlier + 1)}
        self.table.write(row, "append", entry["run_id"], **version)

    def _total(self, entries: list[dict[str, Any]]) -> Total:
        fits = [entry for entry in entries if entry["kind"] == "fit"]
        epsilon, delta = (math.fsum(fit[key] for fit in fits) for key in ("epsilon", "delta"))
        return Total(self.name, epsilon, delta, len(fits))
