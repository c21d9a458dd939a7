"""Release gates: thresholds that a run must meet before it leaves a table or a model."""

from collections.abc import Mapping

from synthlake import methods
from synthlake.config import SynthesizeSettings
from synthlake.errors import ConfigError, suggest
from synthlake.report.titles import SCORES, TITLES

NOISY = "noisy_auc"


def check_gates(settings: SynthesizeSettings) -> None:
    """Refuse a gate that could not be scored, or that a private method may not use."""
    private = methods.find(settings.method).TRAITS.private
    for name in settings.gates:
        if private and name != NOISY:
            raise ConfigError(
                f"A private method can be gated only on {NOISY!r}, not {name!r}: passing an exact "
                "score would itself tell of the real rows."
            )
        if not private and name not in TITLES:
            raise ConfigError(f"Unknown gate {name!r} for this method. {suggest(name, TITLES)}")
        if settings.holdout == 0:
            raise ConfigError(
                "Gates are scored on the holdout. Set holdout above 0, or remove them."
            )
        if not settings.target and name in (NOISY, *SCORES["use"]):
            raise ConfigError(f"The gate {name!r} needs a target. Name one.")


def missed_gates(settings: SynthesizeSettings, metrics: Mapping[str, float]) -> list[str]:
    """A phrase for each gate that the scores do not pass."""
    missed = []
    for name, gate in settings.gates.items():
        if name not in metrics:
            missed.append(f"{name} is undefined")
        elif gate.min is not None and metrics[name] < gate.min:
            missed.append(f"{name} is {metrics[name]:.3f}, below its gate of {gate.min:g}")
        elif gate.max is not None and metrics[name] > gate.max:
            missed.append(f"{name} is {metrics[name]:.3f}, above its gate of {gate.max:g}")
    return missed
