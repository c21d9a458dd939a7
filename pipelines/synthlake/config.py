"""Settings, checked once. A call, a YAML file and flags all end up here."""

import codecs
import math
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from synthlake.errors import ConfigError, suggest

DEFAULT_EPSILON = 1.0
DEFAULT_DELTA = 1e-9
MAX_COLUMNS = 1000
MAX_CATEGORIES = 100_000

Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Epsilon = Positive
Delta = Annotated[float, Field(gt=0, le=1e-3)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Value = bool | int | float | str | Decimal | datetime | date | None
Role = Literal["id", "account", "name", "email", "phone", "address", "text"]
TextType = Literal[
    "boolean", "integer", "float", "float_comma", "text", "instant",
    "date", "date_day_first", "date_month_first",
    "timestamp", "timestamp_day_first", "timestamp_month_first",
]  # fmt: skip


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, values: Any) -> Any:
        for name in values if isinstance(values, dict) else ():
            if name not in cls.model_fields:
                raise ConfigError(
                    f"Unknown setting {name!r}. {suggest(str(name), cls.model_fields)}"
                )
        return values


S = TypeVar("S", bound=Settings)


def checked(kind: type[S], values: dict[str, Any]) -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise explained(error, "Setting") from None


def explained(error: ValidationError, subject: str) -> ConfigError:
    first = error.errors()[0]
    name = ".".join(str(part) for part in first["loc"])
    if first["type"] == "missing":
        return ConfigError(f"{subject} {name!r} is required.")
    return ConfigError(f"{subject} {name!r} cannot be {first['input']!r}. {first['msg']}.")


class Declared(Settings):
    """What is public about a column. It costs no privacy, so it must not come from the rows."""

    role: Role | Literal["learn", "drop"] | None = None
    categories: Annotated[list[Value], Field(min_length=1, max_length=MAX_CATEGORIES)] | None = None
    bounds: tuple[Value, Value] | None = None
    nullable: bool = True
    type: TextType | None = None  # of a text file's column

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = (self.categories, self.bounds, None if self.role == "learn" else self.role)
        if sum(value is not None for value in given) > 1:
            raise ConfigError("Declare one of a column's categories, bounds and role.")
        return self

    @property
    def is_settled(self) -> bool:
        """Whether the user has said what the column is, so that no role is looked for."""
        return any((self.role, self.categories, self.bounds))


class Range(Settings):
    column: str
    min: Value = None
    max: Value = None


class Sum(Settings):
    total: str
    parts: Annotated[list[str], Field(min_length=1)]


class Multiple(Settings):
    column: str
    of: Annotated[Decimal, Field(gt=0, decimal_places=18)]


class Combinations(Settings):
    columns: Annotated[list[str], Field(min_length=1)]
    allowed: Annotated[list[list[Value]], Field(min_length=1, max_length=MAX_CATEGORIES)]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if any(len(values) != len(self.columns) for values in self.allowed):
            raise ConfigError(f"Give each allowed combination a value for each of {self.columns}.")
        return self


class Rule(Settings):
    range: Range | None = None
    at_most: tuple[str, str] | None = None  # the first is at most the second
    sum: Sum | None = None
    multiple: Multiple | None = None
    combinations: Combinations | None = None
    null_together: Annotated[list[str], Field(min_length=2)] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(value is not None for value in self.__dict__.values()) != 1:
            raise ConfigError(f"Give each rule exactly one of: {', '.join(Rule.model_fields)}.")
        return self

    @property
    def columns(self) -> list[str]:
        if single := self.range or self.multiple:
            return [single.column]
        if self.sum:
            return [self.sum.total, *self.sum.parts]
        return list(
            self.combinations.columns
            if self.combinations
            else self.at_most or self.null_together or ()
        )


class BudgetSettings(Settings):
    name: str | None = None  # by default the source table's id
    cap: Epsilon | None = None
    ledger: str | None = None  # a Delta table, by name or path

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class TableSettings(Settings):
    """What a user says about the table."""

    target: str | None = None
    columns: Annotated[list[str], Field(min_length=1)] | None = None
    declare: dict[str, Declared] = {}
    unit: str | None = None  # the customer column, or "row"
    max_rows_per_unit: Annotated[int, Field(ge=1, le=100_000)] | None = None
    rules: list[Rule] = []
    locale: str = "en_US"


class TrainingSettings(Settings):
    """Where a network trains on a Spark table."""

    processes: Annotated[int, Field(ge=1, le=1024)] = 1  # one for each GPU
    on_workers: bool = False
    staging: str | None = None  # a folder that every node sees, such as a Volume


class FitSettings(TableSettings):
    method: str = "marginals"
    epsilon: Epsilon | None = None
    delta: Delta | None = None
    seed: Seed = 0
    options: dict[str, Any] = {}
    budget: BudgetSettings = BudgetSettings()
    training: TrainingSettings = TrainingSettings()
    quiet: bool = False


class CsvSettings(Settings):
    encoding: str = "utf-8"
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    header: bool | None = None
    names: list[str] | None = None  # of a file without a header

    @field_validator("encoding")
    @classmethod
    def _known(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name
        except LookupError:
            raise ConfigError(
                f"Unknown encoding {name!r}. Use a name such as utf-8 or cp932."
            ) from None


class Gate(Settings):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _has_limit(self) -> Self:
        if self.min is None and self.max is None:
            raise ConfigError("Give each gate a 'min' or a 'max'.")
        return self


class CommandSettings(Settings):
    csv: CsvSettings = CsvSettings()
    experiment: str | None = None
    quiet: bool = False


class ScoringSettings(Settings):
    target: str | None = None
    protected: str | None = None
    distance: Literal["standard", "entropy"] | dict[str, Annotated[float, Field(ge=0)]] = "standard"


class OutputSettings(CommandSettings):
    output: Annotated[str, Field(min_length=1)]
    overwrite: bool = False


class SynthesizeSettings(FitSettings, ScoringSettings, OutputSettings):
    source: Annotated[str, Field(min_length=1)]
    model: str | None = None  # by default beside an output path
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.3
    rows: Annotated[int, Field(ge=1)] | None = None
    filter: str | None = None
    gates: dict[str, Gate] = {}
    register_as: str | None = None  # a name in the model registry
    dry_run: bool = False


class SampleSettings(OutputSettings):
    model: str
    rows: Annotated[int, Field(ge=0)] | None = None
    seed: Seed | None = None  # by default a new one, so that more rows are other rows
    where: dict[str, Any] = {}
    shares: dict[str, dict[Any, float]] = {}
    source: str | None = None
    options: dict[str, Any] = {}  # those that a method takes when sampling


class EvaluateSettings(ScoringSettings, CommandSettings):
    train: str
    test: str
    synthetic: str
    report: str | None = None


class Grid(Settings):
    """One method over the values of one setting: `epsilon`, or any of its options."""

    method: str
    vary: str = "epsilon"
    values: Annotated[list[Any], Field(min_length=1)]
    epsilon: Epsilon | None = None
    options: dict[str, Any] = {}


class SweepSettings(TableSettings, ScoringSettings, OutputSettings):
    source: str
    grids: Annotated[list[Grid], Field(min_length=1)]
    repeats: Annotated[int, Field(ge=1, le=1000)] = 3
    delta: Delta | None = None
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.3
    seed: Seed = 0
    filter: str | None = None
    budget: BudgetSettings = BudgetSettings()
    report: str | None = None


class ExportSettings(CommandSettings):
    table: str
    folder: str
    format: Literal["csv", "parquet"] = "parquet"
    no_guarantee: bool = False  # says that a table without an ε is meant to leave


class AuditSettings(CommandSettings):
    method: str = "marginals"
    epsilon: Epsilon = DEFAULT_EPSILON
    delta: Delta = 1e-5
    options: dict[str, Any] = {}
    runs: Annotated[int, Field(ge=20, le=100_000)] = 250  # fits a side
    canaries: Annotated[int, Field(ge=20, le=4000)] = 1000


class InspectSettings(CommandSettings):
    source: str
    write_config: str | None = None
    overwrite: bool = False


class BenchmarkSettings(CommandSettings):
    datasets: list[str] | None = None
    methods: list[str] | None = None
    data: str | None = None
    max_rows: Annotated[int, Field(ge=100)] = 40_000
    repeats: Annotated[int, Field(ge=1, le=100)] = 1
    options: dict[str, dict[str, Any]] = {}  # by method
    source: str | None = None  # a table of one's own, instead of the paper's
    target: str | None = None


class ResampleSettings(Settings):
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


class FairSettings(Settings):
    protected: str
    transfer_to: str | None = None
    equalise: Literal["false_positives", "odds", "parity"] = "false_positives"
    head: Literal["mmd", "adversarial"] = "mmd"
    fairness_weight: Annotated[Finite, Field(ge=0)] = 1.0
    transfer_weight: Annotated[Finite, Field(ge=0)] = 1.0
    dimensions: Annotated[int, Field(ge=32, le=128)] = 64
    steps: Annotated[int, Field(ge=1)] = 800  # at most
    seed: Seed = 0

    @property
    def attributes(self) -> list[str]:
        return [name for name in (self.protected, self.transfer_to) if name]

    @model_validator(mode="after")
    def _two_columns(self) -> Self:
        if self.protected == self.transfer_to:
            raise ConfigError("`transfer_to` must be another column than `protected`.")
        return self


class Study(Settings):
    weights: Annotated[list[Positive], Field(min_length=1)] = [0.3, 1, 3]
    target_rows: Annotated[list[Annotated[int, Field(ge=1)]], Field(min_length=1)] = [
        50,
        100,
        500,
        1000,
    ]
    source_rows: Annotated[int, Field(ge=1)] = 1000
    repeats: Annotated[int, Field(ge=2, le=1000)] = 10


class FairnessSettings(FairSettings, CommandSettings):
    source: str
    target: str
    columns: Annotated[list[str], Field(min_length=1)] | None = None
    filter: str | None = None
    against_rest: dict[str, str] = {}  # a column's two groups: this value, and all others
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.3
    register_as: str | None = None
    study: Study | None = None
    output: str | None = None  # the study's results
    overwrite: bool = False

    @model_validator(mode="after")
    def _one_job(self) -> Self:
        if self.target in self.attributes:
            raise ConfigError("The target cannot be a protected column too.")
        if (not self.transfer_to or self.register_as) if self.study else self.output:
            raise ConfigError(
                "A `study` needs `transfer_to`, and registers no model. Only it has an `output`."
            )
        return self


class DemoSettings(CommandSettings):
    folder: str = "out/demo"
    rows: Annotated[int, Field(ge=1)] = 50_000
    method: str = "marginals"
