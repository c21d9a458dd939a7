"""What a user says about a table: what is public, its rules and its unit."""

from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from synthlake.config.base import Settings, TextType
from synthlake.config.expressions import parse
from synthlake.errors import ConfigError

MAX_COLUMNS = 1000  # pairs of columns grow as the square, and all share one budget
MAX_CATEGORIES = 100_000  # a declared list is held in memory, and saved whole with the model
Value = bool | int | float | str | Decimal | datetime | date | None
Role = Literal["id", "account", "name", "email", "phone", "address", "text"]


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
    """A column lies between two values, either of which may be left out."""

    column: str
    min: Value = None
    max: Value = None


class Sum(Settings):
    """A column is the sum of others."""

    total: str
    parts: Annotated[list[str], Field(min_length=1)]


class Multiple(Settings):
    """A column is a whole multiple of a step."""

    column: str
    of: Annotated[Decimal, Field(gt=0, decimal_places=18)]


class Combinations(Settings):
    """Some columns hold only the listed combinations of values."""

    columns: Annotated[list[str], Field(min_length=1)]
    allowed: Annotated[list[list[Value]], Field(min_length=1, max_length=MAX_CATEGORIES)]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if any(len(values) != len(self.columns) for values in self.allowed):
            raise ConfigError(f"Give each allowed combination a value for each of {self.columns}.")
        return self


class Computed(Settings):
    """A column that is an expression of others."""

    column: str
    expression: str

    @model_validator(mode="after")
    def _not_of_itself(self) -> Self:
        if self.column in parse(self.expression).columns:
            raise ConfigError(f"{self.column!r} cannot be computed from itself. Check the rule.")
        return self


class Rule(Settings):
    """Something that holds in every row of the output. It has exactly one of these fields."""

    range: Range | None = None
    at_most: tuple[str, str] | None = None  # the first is at most the second
    sum: Sum | None = None
    multiple: Multiple | None = None
    combinations: Combinations | None = None
    null_together: Annotated[list[str], Field(min_length=2)] | None = None
    computed: Computed | None = None
    when: Annotated[dict[Literal["if", "then"], str], Field(min_length=2)] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(value is not None for value in self.__dict__.values()) != 1:
            raise ConfigError(f"Give each rule exactly one of: {', '.join(Rule.model_fields)}.")
        for text in (self.when or {}).values():
            parse(text)
        return self

    def __str__(self) -> str:
        if self.computed:
            return f"{self.computed.column} = {self.computed.expression}"
        if self.when:
            return f"if {self.when['if']} then {self.when['then']}"
        if self.sum:
            return f"{self.sum.total} = {' + '.join(self.sum.parts)}"
        if self.at_most:
            return " <= ".join(self.at_most)
        (kind,) = self.model_dump(exclude_none=True)
        return f"{kind} on {', '.join(self.columns)}"

    @property
    def columns(self) -> list[str]:
        """The columns that it names. One that follows from the others comes first."""
        if self.computed:
            return [self.computed.column, *parse(self.computed.expression).columns]
        if self.when:
            named = (parse(self.when[part]).columns for part in ("if", "then"))
            return list(dict.fromkeys(name for names in named for name in names))
        if single := self.range or self.multiple:
            return [single.column]
        if self.sum:
            return [self.sum.total, *self.sum.parts]
        return list(
            self.combinations.columns
            if self.combinations
            else self.at_most or self.null_together or ()
        )


def pinned_by(rules: Iterable[Rule]) -> set[str]:
    """The columns that a rule holds to a step or a list, so that no other may compute them."""
    return {name for rule in rules if rule.multiple or rule.combinations for name in rule.columns}


class TableSettings(Settings):
    """What a user says about the table."""

    target: str | None = None
    columns: Annotated[list[str], Field(min_length=1)] | None = None
    declare: dict[str, Declared] = {}
    unit: str | None = None  # the customer column, or "row"
    max_rows_per_unit: Annotated[int, Field(ge=1, le=100_000)] | None = None
    rules: list[Rule] = []
    laws: bool = True  # whether to look for laws that were not declared
    without_laws: list[str] = []  # those not to keep, as a fit lists them
    locale: str = "en_US"
