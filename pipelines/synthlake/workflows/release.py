"""One run of `synthesize`, as the steps that write to its MLflow run and to the stored budget."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from synthlake.config import SynthesizeSettings
from synthlake.errors import GateError
from synthlake.lakehouse.accounts import Account
from synthlake.lakehouse.budgets import StoredLedger
from synthlake.lakehouse.sources import Source
from synthlake.model.fitting import Fitting
from synthlake.model.options import dump_options
from synthlake.model.plan import Plan
from synthlake.progress import Progress
from synthlake.report.pages import statement
from synthlake.report.totals import describe_total
from synthlake.sampling.sampler import Sampler
from synthlake.tracking.models import log_model
from synthlake.tracking.runs import Run
from synthlake.workflows import gates
from synthlake.workflows.evidence import Evidence
from synthlake.workflows.landing import Landing

LOGGED = {"method", "target", "seed", "holdout", "rows", "unit", "max_rows_per_unit"}


@dataclass
class Release:
    """Call `log_settings`, fit within `charged`, then call `require_gates` and `land`."""

    settings: SynthesizeSettings
    source: Source
    landing: Landing
    run: Run
    progress: Progress
    account: Account | None = None  # the stored budget, once a private fit has ended

    def log_settings(self, plan: Plan) -> None:
        """Record what was asked for. This also shows, before the charge, that files can be kept."""
        source, output = self.source, self.landing.output
        where = {"source": source.name, "source_version": source.version, "output": output}
        options = {f"option.{name}": value for name, value in dump_options(plan.options).items()}
        self.run.log(params=self.settings.model_dump(include=LOGGED) | where | options)
        self.run.save("inside/settings.json", self.settings.model_dump_json(indent=2))

    @contextmanager
    def charged(self, fitting: Fitting, stored: StoredLedger) -> Iterator[None]:
        """Charge a private fit to the stored budget, and log the total that it leaves."""
        if not (ledger := fitting.ledger):
            yield
            return
        budget, method, unit = ledger.budget, self.settings.method, self.settings.unit_column
        self.run.log({"epsilon": budget.epsilon, "delta": budget.delta, "budget": stored.name})
        spending = None
        try:
            with ExitStack() as stack:
                with self.progress.phase("charge"):
                    charge = stored.spending(ledger, method, self.run.id, unit)
                    spending = stack.enter_context(charge)
                yield
        finally:
            if spending:
                self.account, total = spending.account, spending.account.total
                self.run.log(metrics={"epsilon_total": total.epsilon, "delta_total": total.delta})

    def require_gates(self, evidence: Evidence) -> None:
        """Log what was spent. Raise GateError, with the evidence logged, if a gate is missed."""
        if spent := evidence.model.ledger:
            self.run.log(metrics={name: spent[name] for name in ("epsilon", "delta")})
            self.run.save("ledger.json", spent)
        if missed := gates.missed_gates(self.settings, evidence.metrics):
            evidence.log(self.run, self.source.name, missed)
            raise GateError(
                f"Not released: {'; '.join(missed)}. See the MLflow run {self.run.location}."
            )

    def land(self, sampler: Sampler, evidence: Evidence) -> str:
        """Write the table, the model and the reports, or none of them. Returns the model's URI."""
        run, model = self.run, evidence.model
        total = describe_total(self.account) if self.account else None
        with self.progress.phase("write"), self.landing.attempt(run):
            log_model(run, model)
            run.save("statement.html", statement(model, run.id, total, evidence.noisy))
            evidence.log(run, self.source.name, [])
            rows = sampler.frame(self.source.session.spark)
            uri = self.landing.commit(run, model, rows, self.settings.overwrite)
        run.log(metrics={f"seconds_{name}": spent for name, spent in self.progress.seconds.items()})
        return uri
