"""A stored budget as its entries describe it: its terms, its fits and what is left."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, Self

from synthlake.errors import BudgetError
from synthlake.privacy.budget import Budget
from synthlake.privacy.composition import Cost, Guarantee, RenyiFilter, plain_sum

FORMAT = 2
MOST_FITS_COUNTED = 10_000  # far more than a bank would make, and still counted in a moment
# The filter gives a first fit a hair less ε for a hair more δ. Within this share, that is no gain.
TIE = 1e-3
ROUNDING = 1 + 1e-9  # so that ten fits at ε = 0.1 do not pass a cap of 1 by a float's last digit


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A row of the ledger. Rows of format 1 have only the fields up to `time`."""

    format: int = FORMAT
    budget: str
    entry: str
    # A correction replaces the cost of the fit with its `run_id`. A sweep is not counted.
    kind: Literal["fit", "correction", "cap", "sweep"]
    epsilon: float = 0.0
    delta: float = 0.0
    method: str | None = None
    run_id: str | None = None
    time: datetime | None = None
    user: str | None = None
    number: int | None = None  # the entry's place among those of its budget
    unit: str | None = None
    divergence: float | None = None
    threshold_delta: float | None = None
    # The budget's terms from this entry on. A sweep has none.
    filter_order: float | None = None
    filter_delta: float | None = None
    cap: float | None = None

    @property
    def cost(self) -> Cost:
        """What the entry adds to its budget."""
        return Cost(Guarantee(self.epsilon, self.delta), self.divergence, self.threshold_delta or 0)

    def costing(self, cost: Cost) -> Self:
        """The same entry with another cost."""
        return replace(
            self,
            epsilon=cost.guarantee.epsilon,
            delta=cost.guarantee.delta,
            divergence=cost.divergence,
            threshold_delta=cost.threshold_delta,
        )


@dataclass(frozen=True)
class Account:
    """The state of one budget."""

    name: str
    costs: tuple[Cost, ...] = ()  # of each fit
    cap: float | None = None
    filter: RenyiFilter | None = None  # None until the first fit or cap of format 2

    @classmethod
    def of(cls, name: str, entries: Sequence[Entry]) -> Self:
        """`entries` are in the order in which they were written."""
        corrected = {entry.run_id: entry for entry in entries if entry.kind == "correction"}
        fits = [corrected.get(entry.run_id, entry) for entry in entries if entry.kind == "fit"]
        costs = tuple(fit.cost for fit in fits)
        for entry in reversed(entries):
            if entry.filter_order and entry.filter_delta:
                return cls(
                    name, costs, entry.cap, RenyiFilter(entry.filter_order, entry.filter_delta)
                )
        return cls(name, costs)

    @property
    def fits(self) -> int:
        """How many fits have been charged."""
        return len(self.costs)

    @property
    def filtered(self) -> Guarantee:
        """The total by the Rényi filter."""
        return self.renyi_filter.total(self.costs)

    @property
    def summed(self) -> Guarantee:
        """The total as a plain sum."""
        return plain_sum([cost.guarantee for cost in self.costs])

    @property
    def total(self) -> Guarantee:
        """The smaller of the two totals, which is what the cap limits. A tie goes to the sum."""
        summed, filtered = self.summed, self.filtered
        return filtered if filtered.epsilon < summed.epsilon * (1 - TIE) else summed

    @property
    def renyi_filter(self) -> RenyiFilter:
        """The budget's own filter, or the default if it has none yet."""
        return self.filter or RenyiFilter()

    def allows(self, total: Guarantee) -> bool:
        """Whether a total is within the cap. With no cap, any total is."""
        return self.cap is None or total.epsilon <= self.cap * ROUNDING

    def with_cap(self, cap: float | None, delta: float) -> Self:
        """Under another cap. A budget that has no filter yet gets one that suits what is left."""
        left = None if cap is None else cap - self.summed.epsilon
        return replace(self, cap=cap, filter=self.filter or RenyiFilter.for_cap(left, delta))

    def with_fit(self, budget: Budget, cap: float | None) -> Self:
        """After a fit that spends all of `budget`, and whose settings give `cap`.

        Raises BudgetError if the fit would raise the stored cap, or pass it.
        """
        if cap and self.cap and cap > self.cap:
            raise BudgetError(
                f"The budget {self.name!r} has a cap of {self.cap:g}, and a fit cannot raise it "
                f"to {cap:g}. Leave the cap out, or raise it with `synthlake budget --cap`."
            )
        capped = self.with_cap(cap or self.cap, budget.delta)
        after = capped._with_more(budget, 1)
        if not after.allows(after.total):
            raise BudgetError(
                f"The budget {self.name!r} has spent ε = {self.total.epsilon:.3g} of its cap of "
                f"{capped.cap:g}, so a fit at ε = {budget.epsilon:g} is refused. Sample the saved "
                "model, which is free, or see `synthlake budget`."
            )
        return after

    def fits_left(self, budget: Budget) -> int:
        """How many more fits that spend all of `budget` the cap allows, up to MOST_FITS_COUNTED."""

        def is_refused(fits: int) -> bool:
            return not self.allows(self._with_more(budget, fits).total)

        return bisect_left(range(1, MOST_FITS_COUNTED + 1), True, key=is_refused)

    def _with_more(self, budget: Budget, fits: int) -> Self:
        return replace(self, costs=self.costs + (budget.full_cost(self.renyi_filter.order),) * fits)
