"""synthlake budget: what was spent, by whom and when, and how many more fits the cap allows."""

from synthlake.config import DEFAULT_DELTA, BudgetCommandSettings
from synthlake.errors import ConfigError, suggest
from synthlake.lakehouse.accounts import MOST_FITS_COUNTED, Account, Entry
from synthlake.lakehouse.budgets import StoredLedger
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.session import Session
from synthlake.privacy.budget import Budget
from synthlake.report.totals import describe_total
from synthlake.workflows.outputs import Summary


def run(settings: BudgetCommandSettings, session: Session) -> Summary:
    """Set a cap if the settings give one, and return a description of each budget asked for."""
    planned = Budget(settings.epsilon, settings.delta or DEFAULT_DELTA)
    stored = StoredLedger(session, settings.budget, _source_id(session, settings.source))
    if settings.budget.cap:
        stored.name = stored.name or _only_budget(stored)
        stored.set_cap(settings.budget.cap)
    budgets = stored.all_entries()
    if stored.name and stored.name not in budgets and not settings.source:
        hint = suggest(stored.name, budgets) if budgets else "Check --ledger."
        raise ConfigError(f"The ledger {stored.table} has no budget {stored.name!r}. {hint}")
    summary = {"Ledger": str(stored.table) + ("" if budgets else " (nothing has been spent)")}
    for name in [stored.name] if stored.name else sorted(budgets):
        summary[f"Budget {name}"] = _describe(name, budgets.get(name, []), planned)
    return summary


def _source_id(session: Session, source: str | None) -> str:
    """The id that `synthesize` counts a source under."""
    if source is None:
        return ""
    table = DeltaTable.at(source, session)
    detail = table.describe("DETAIL") if table.exists() else {}
    return detail.get("id") or str(table)


def _only_budget(stored: StoredLedger) -> str:
    names = sorted(stored.all_entries())
    if len(names) != 1:
        known = f" The ledger has: {', '.join(names)}." if names else ""
        raise ConfigError(f"Say whose cap to set, with --budget or --source.{known}")
    return names[0]


def _describe(name: str, entries: list[Entry], planned: Budget) -> str:
    account = Account.of(name, entries)
    lines = [f"Spent: {describe_total(account)}." if account.fits else "Nothing has been spent."]
    if account.cap is None:
        lines.append("There is no cap. Set one with --cap.")
    else:
        left = account.fits_left(planned)
        count = f"{left:,} more fit{'s' * (left != 1)}" if left else "no more fits"
        lines.append(
            f"The cap of {account.cap:g} allows {'at least ' * (left == MOST_FITS_COUNTED)}{count} "
            f"at ε = {planned.epsilon:g}."
        )
    caps = [Account.of(name, entries[:end]).cap for end in range(len(entries) + 1)]
    for entry, before, after in zip(entries, caps, caps[1:], strict=False):
        events = [_event(entry)] if entry.kind != "cap" else []
        if after != before or entry.kind == "cap":
            events.append(f"cap set to {after:g}" + (f" from {before:g}" if before else ""))
        who = entry.user or "(user not recorded)"
        lines.append(f"{entry.time:%Y-%m-%d %H:%M} UTC  {who}  {'; '.join(events)}")
    return "\n".join(lines)


def _event(entry: Entry) -> str:
    if entry.kind == "correction":
        return f"run {entry.run_id} ended having spent ε = {entry.epsilon:.3g}"
    if entry.kind == "sweep":
        return f"sweep at ε = {entry.epsilon:.3g} in all, not counted, run {entry.run_id}"
    unit = f" for each {entry.unit}" if entry.unit else ""
    return f"{entry.method} at ε = {entry.epsilon:.3g}{unit}, run {entry.run_id}"
