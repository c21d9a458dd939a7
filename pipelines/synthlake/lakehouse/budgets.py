"""A budget that remembers: every fit under one name, in a Delta table that only grows.

A fit is charged in full before it starts, so one that dies midway stays charged. One that ends
having spent another amount gets a second entry, which corrects the first.
"""

import math
import random
import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

from synthlake.config import DEFAULT_DELTA, BudgetSettings
from synthlake.errors import BudgetError, SynthlakeError, system_cause
from synthlake.lakehouse.accounts import FORMAT, Account, Entry
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.session import Session, home, on_databricks
from synthlake.privacy.budget import Budget
from synthlake.privacy.ledger import Ledger

# January's and February's files may hold the same customers, and nothing in them says so.
FILES = "files"
ATTEMPTS = 8  # at an entry; some job wins each race, so this lets about as many start at once
NEGLIGIBLE = 1e-3  # a fit that left less than this share unspent is not worth a correction
COLUMNS = {
    "format": "int",
    "budget": "string",
    "entry": "string",
    "kind": "string",
    "epsilon": "double",
    "delta": "double",
    "method": "string",
    "run_id": "string",
    "number": "int",
    "unit": "string",
    "divergence": "double",
    "threshold_delta": "double",
    "filter_order": "double",
    "filter_delta": "double",
    "cap": "double",
}


def default_name(source_id: str) -> str:
    """The budget of a source that names none. A file's id is its path, and a table's is not."""
    return FILES if re.match(r"/|\\\\|\w+:[/\\]", source_id) else source_id


@dataclass
class Spending:
    """A fit that has been charged. The account is corrected when the fit ends."""

    account: Account


class StoredLedger:
    """One budget in the ledger table. Every change is one commit, safe against racing jobs."""

    def __init__(self, session: Session, settings: BudgetSettings, source_id: str = "") -> None:
        self.name, self.cap = settings.name or default_name(source_id), settings.cap
        default = "synthlake_ledger" if on_databricks() else str(home() / "ledger")
        self.table = DeltaTable.at(settings.ledger or default, session)

    def all_entries(self) -> dict[str, list[Entry]]:
        """The entries of every budget, oldest first."""
        if not self.table.exists():
            return {}
        frame = self.table.read()
        if not {"format", "budget", "entry"} <= set(frame.columns):
            raise BudgetError(f"{self.table} is not a Synthlake ledger. Name another table.")
        rows = frame.toArrow().to_pylist()
        if any(row["format"] > FORMAT for row in rows):
            raise BudgetError(f"A newer Synthlake wrote to the ledger {self.table}. Upgrade.")
        found: dict[str, list[Entry]] = {}
        entries = (Entry(**row) for row in rows)
        for entry in sorted(entries, key=lambda entry: (entry.number or 0, entry.time)):
            found.setdefault(entry.budget, []).append(entry)
            # Format 1 gave each file a budget named by its path. Those count for all files now.
            if entry.format == 1 and default_name(entry.budget) != entry.budget:
                found.setdefault(FILES, []).append(entry)
        return found

    def entries(self) -> list[Entry]:
        """This budget's entries, oldest first."""
        return self.all_entries().get(self.name, [])

    def check(self, budget: Budget) -> None:
        """Refuse a fit that `charge` would refuse, and write nothing."""
        self.table.check_appendable()
        Account.of(self.name, self.entries()).with_fit(budget, self.cap)

    def charge(self, budget: Budget, method: str, run_id: str, unit: str | None = None) -> Account:
        """Record a fit that may spend all of `budget`, unless that would pass the cap."""

        def fit(account: Account) -> Entry:
            account = account.with_fit(budget, self.cap)
            entry = self._entry("fit", account, method=method, run_id=run_id, unit=unit or "row")
            return entry.costing(account.costs[-1])

        return self._add(fit)

    @contextmanager
    def spending(
        self, ledger: Ledger, method: str, run_id: str, unit: str | None
    ) -> Iterator[Spending]:
        """Charge a fit, and correct the charge once the block has ended or stopped with a cause.

        Release nothing before the block ends: DP-SGD can cost more at the budget's order than
        was charged for it.
        """
        spending = Spending(self.charge(ledger.budget, method, run_id, unit))
        account = spending.account
        if not account.allows(account.summed):  # only the filter lets the fit in, so it must hold
            ledger.accountant.hold_at(account.renyi_filter.order)
        try:
            yield spending
        except SynthlakeError:
            self._correct(spending, ledger, run_id)
            raise
        self._correct(spending, ledger, run_id)

    def set_cap(self, cap: float) -> Account:
        """Record a new cap, higher or lower."""
        return self._add(lambda account: self._entry("cap", account.with_cap(cap, DEFAULT_DELTA)))

    def record_sweep(self, epsilon: float, delta: float, run_id: str) -> None:
        """Record fits that release nothing. They are not counted."""
        facts = {"epsilon": epsilon, "delta": delta, "method": "sweep", "run_id": run_id}
        self._add(lambda _: self._entry("sweep", Account(self.name), **facts))

    def _correct(self, spending: Spending, ledger: Ledger, run_id: str) -> None:
        order = spending.account.renyi_filter.order
        cost, charged = ledger.accountant.cost(order), ledger.budget.full_cost(order)
        share = (cost.divergence or 0) / (charged.divergence or math.inf)
        if not 1 - NEGLIGIBLE < share < 1 + 1e-9:
            spending.account = self._add(
                lambda account: self._entry("correction", account, run_id=run_id).costing(cost)
            )

    def _entry(self, kind: Any, account: Account, **facts: Any) -> Entry:
        if account.filter:
            facts |= {"filter_order": account.filter.order, "filter_delta": account.filter.delta}
        return Entry(budget=self.name, entry="", kind=kind, cap=account.cap, **facts)

    def _add(self, make: Callable[[Account], Entry]) -> Account:
        """Append the entry that `make` gives for the budget as it then stands."""
        from py4j.protocol import Py4JJavaError
        from pyspark.errors import PySparkException

        own_id, cause = uuid.uuid4().hex, None
        self.table.check_appendable()
        with self.table.locked():
            self.table.remove_uncommitted()
            for attempt in range(ATTEMPTS):
                entries = self.entries()
                if any(found.entry == own_id for found in entries):
                    return Account.of(self.name, entries)
                entry = make(Account.of(self.name, entries))
                entry = replace(entry, entry=own_id, number=len(entries) + 1)
                try:
                    self._append(entry)
                except (PySparkException, Py4JJavaError) as error:
                    if cause := system_cause(error):
                        break
                    time.sleep(random.random() * attempt)  # another job got there first
                    continue
                if self.table.folder and not on_databricks():  # the lock let no one else in
                    return Account.of(self.name, [*entries, entry])
        raise BudgetError(
            f"Could not write to the ledger {self.table}. "
            + (cause or "Check the right to write to it.")
        )

    def _append(self, entry: Entry) -> None:
        """Appends never conflict, but two with the same application and version cannot both land:
        Delta fails or skips the later. So only one entry of a budget gets each number.
        """
        from pyspark.sql import functions as F

        spark = self.table.session.spark  # before any column is made, which needs one to be running
        values = asdict(entry)
        columns = [F.lit(values[name]).cast(kind).alias(name) for name, kind in COLUMNS.items()]
        when, who = F.current_timestamp().alias("time"), F.current_user().alias("user")
        self.table.write(
            spark.range(0, 1, 1, 1).select(*columns, when, who),
            "append",
            entry.run_id or entry.kind,
            txnAppId=f"synthlake:{self.name}",
            txnVersion=str(entry.number),
            mergeSchema="true",  # a ledger of format 1 gains the newer columns
        )
