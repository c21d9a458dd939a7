"""The one way from a source to a model: prepare it, open the ledger, check the unit, and fit."""

from dataclasses import dataclass, replace
from typing import Any, Self

from synthlake.discovery.repeats import require_one_row_each
from synthlake.engines.engine import Engine, KeySource
from synthlake.engines.tables import as_table
from synthlake.model.fit import fit
from synthlake.model.model import Model
from synthlake.model.plan import Plan
from synthlake.privacy.ledger import Ledger
from synthlake.progress import Progress


@dataclass(frozen=True)
class Holdout:
    """Units that the fit does not read, with a branch of the ledger to pay for scoring them."""

    table: Engine
    ledger: Ledger | None


@dataclass(frozen=True)
class Fitting:
    """One fit on its way. Making it spends nothing, so a caller can charge a stored budget next."""

    plan: Plan
    table: Engine  # the chosen columns, with each unit's rows capped
    ledger: Ledger | None
    unchecked: Engine | None  # every column of the source, until its unit has been checked

    @classmethod
    def of(cls, plan: Plan, data: Any, keys: KeySource | None = None, typed: bool = True) -> Self:
        """`data` is a DataFrame, an Arrow table, or a table of either engine with its `keys`."""
        keys = keys or plan.keys()
        source = as_table(data, keys)
        return cls(plan, plan.prepare(source, keys, typed), plan.ledger(), source)

    def under(self, plan: Plan) -> Self:
        """Another fit of the same prepared rows, with a ledger of its own."""
        return replace(self, plan=plan, ledger=plan.ledger())

    def with_unit_checked(self) -> Self:
        """With no unit named, stop a private fit whose source has several rows to a customer."""
        if self.unchecked is not None and self.ledger and self.plan.settings.unit is None:
            require_one_row_each(self.unchecked, self.ledger, self.plan.declared)
        return replace(self, unchecked=None)

    def holding_out(self, share: float) -> tuple[Self, Holdout]:
        """The fit on the other units, and a holdout that takes each with chance `share`."""
        checked = self.with_unit_checked()  # which reads all rows, so it comes before the branch
        train, held = self.table.split(share)
        ledger = self.ledger.branch("holdout") if self.ledger and share else None
        return replace(checked, table=train), Holdout(held, ledger)

    def run(self, progress: Progress | None = None) -> Model:
        """Fit the model, which spends the rest of the budget."""
        table = self.with_unit_checked().table
        return fit(table, self.plan, self.ledger, progress or Progress(quiet=True))
