"""The resamplers. An oversampler is a module whose `plan` turns a minority class into a `Draw`."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from synthlake.config import FitSettings, ResampleSettings
from synthlake.errors import ConfigError, suggest
from synthlake.methods import METHODS as SYNTHESIZERS
from synthlake.model.options import checked_options

if TYPE_CHECKING:
    from synthlake.rebalance.minority import Draw, MinorityClass


@dataclass(frozen=True)
class Recipe:
    """A resampler: an oversampler, an undersampler, or one and then the other."""

    oversampler: str | None = None  # a module here, or a synthesizer
    undersampler: str | None = None  # then a function of `undersampling`
    distributed: bool = True  # whether a Spark table's larger classes stay in the cluster

    @property
    def plan(self) -> Callable[["MinorityClass"], "Draw"]:
        """The oversampler's `plan`, whose module is imported only now."""
        return importlib.import_module(f"{__name__}.{self.oversampler}").plan


RESAMPLERS = {
    "random": Recipe("copies"),
    "smote": Recipe("smote"),
    "borderline_smote": Recipe("borderline"),
    "adasyn": Recipe("adasyn"),
    "safe_level_smote": Recipe("safe_level"),
    "dbsmote": Recipe("dbsmote"),
    "ahc": Recipe("ahc"),
    "rose": Recipe("rose"),
    "mdo": Recipe("mdo"),
    "mwmote": Recipe("mwmote", distributed=False),
    "smoter": Recipe("smoter"),
    "smote_enn": Recipe("smote", "enn", distributed=False),
    "smote_tomek": Recipe("smote", "tomek", distributed=False),
    "random_under": Recipe(undersampler="at_random"),
    "cluster_under": Recipe(undersampler="by_cluster", distributed=False),
    "enn": Recipe(undersampler="enn", distributed=False),
    "tomek": Recipe(undersampler="tomek", distributed=False),
}


def find(name: str) -> Recipe:
    """The resampler or synthesizer of this name, or a ConfigError with the nearest name."""
    known = RESAMPLERS | {synthesizer: Recipe(synthesizer) for synthesizer in SYNTHESIZERS}
    if name not in known:
        raise ConfigError(f"Unknown resampler {name!r}. {suggest(name, known)}")
    return known[name]


def check(settings: ResampleSettings) -> None:
    """Refuse an unknown method, or options that it does not take, before any row is read."""
    find(settings.method)
    if settings.method not in RESAMPLERS:
        checked_options(
            FitSettings(**settings.model_dump(include={"method", "epsilon", "options"}))
        )
    elif settings.options or settings.epsilon:
        raise ConfigError(f"{settings.method!r} takes no options or epsilon. Synthesizers do.")
