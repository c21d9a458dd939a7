"""Settings for rare classes."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from synthlake.config.base import (
    CommandSettings,
    Epsilon,
    Finite,
    Positive,
    Seed,
    Settings,
)
from synthlake.errors import ConfigError


class ResampleSettings(Settings):
    """The settings of a resampler."""

    target: str
    method: str = "smote"
    k: Annotated[int, Field(ge=1, le=100)] = 5
    ratio: Annotated[float, Field(gt=0, le=1)] = 1.0  # of a rare class to the largest, afterwards
    scale: bool = True
    mark: bool = False
    seed: Seed = 0
    ignore: list[str] = []  # copied from a real row, and left out of distances
    categorical: list[str] = []  # numbers that are codes
    rare_below: Finite | None = None
    rare_above: Finite | None = None
    time: str | None = None
    epsilon: Epsilon | None = None  # of a private synthesizer
    options: dict[str, Any] = {}  # of a synthesizer

    @property
    def thresholds(self) -> tuple[float, float]:
        """The values of a numeric target below and above which it is rare."""
        low, high = self.rare_below, self.rare_above
        return -math.inf if low is None else low, math.inf if high is None else high

    @model_validator(mode="after")
    def _thresholds_go_with_smoter(self) -> Self:
        given = (self.rare_below, self.rare_above) != (None, None)
        if (self.method == "smoter") != given or (self.time and not given):
            raise ConfigError(
                "'smoter' needs rare_below, rare_above or both. No "
                "other method takes them, or time."
            )
        if self.thresholds[0] > self.thresholds[1]:
            raise ConfigError("rare_below must not be above rare_above. Swap them.")
        return self


class RebalanceSettings(ResampleSettings, CommandSettings):
    """The settings of `synthlake rebalance`."""

    source: str
    output: str | None = None  # the rows or, with `compare`, the scores
    overwrite: bool = False
    columns: Annotated[list[str], Field(min_length=1)] | None = None
    filter: str | None = None
    compare: bool = False
    methods: list[str] | None = None
    folds: Annotated[int, Field(ge=2, le=20)] = 5
    miss_cost: Positive | None = None  # by default, the majority's rows for each rare one
    alarm_cost: Positive = 1.0

    @model_validator(mode="after")
    def _has_a_result(self) -> Self:
        if not self.compare and (not self.output or self.methods):
            raise ConfigError("Name one --method and an --output, or pass --compare.")
        return self
