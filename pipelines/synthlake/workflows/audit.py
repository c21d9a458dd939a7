"""synthlake audit: a lower bound on a method's ε. It reads no real table."""

from functools import partial

from synthlake.audit import attacks, direct
from synthlake.audit.common import plan_for
from synthlake.config import AuditSettings
from synthlake.engines.spark_tasks import run_tasks
from synthlake.errors import SynthlakeError
from synthlake.lakehouse.session import Session
from synthlake.model.options import dump_options
from synthlake.progress import Progress
from synthlake.tracking.runs import experiment_id, start_run
from synthlake.workflows.outputs import Summary


def run(settings: AuditSettings, session: Session) -> Summary:
    """Attack a method, and return the bounds found. Raises if one is above the claimed ε."""
    plan, progress = plan_for(settings), Progress(settings.quiet)
    tasks = partial(run_tasks, session.spark)
    with start_run(f"audit {settings.method}", experiment_id(settings.experiment)) as tracked:
        options = {f"option.{name}": value for name, value in dump_options(plan.options).items()}
        tracked.log(
            settings.model_dump(include={"method", "epsilon", "delta", "runs", "canaries"})
            | options
        )
        with progress.phase("audit"):
            findings = [direct.attack(settings, tasks), attacks.one_run(settings)]
            progress.step(1, 3)
            for declared in (True, False):
                findings.append(attacks.many_runs(settings, declared, tasks))
                progress.step(len(findings) - 1, 3)
        bound = max(finding.lower_bound for finding in findings)
        tracked.log(metrics={"epsilon": settings.epsilon, "epsilon_lower_bound": bound})
        tracked.save("audit.json", {finding.test: vars(finding) for finding in findings})
        claim = (
            f"ε is at least {bound:.2f} with 95% confidence, and "
            f"{settings.method} claims {settings.epsilon:g}"
        )
        if bound > settings.epsilon:
            raise SynthlakeError(
                f"The audit refutes the guarantee: {claim}. Release nothing made with it."
            )
        blind = max(finding.ceiling for finding in findings) <= settings.epsilon
        return {
            **{
                f.test.capitalize(): (
                    f"ε ≥ {f.lower_bound:.2f} (could have shown up to {f.ceiling:.2f})"
                )
                for f in findings
            },
            "Verdict": f"{'Too few runs to tell' if blind else 'Not refuted'}: {claim}.",
            "MLflow run": tracked.location,
        }
