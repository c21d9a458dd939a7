"""What a user says about a table: what is public, its rules and its unit."""

from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from synthlake.config.base import Settings, TextType
from synthlake.errors import ConfigError

MAX_COLUMNS = 1000
MAX_CATEGORIES = 100_000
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


class TableSettings(Settings):
    """What a user says about the table."""

    target: str | None = None
    columns: Annotated[list[str], Field(min_length=1)] | None = None
    declare: dict[str, Declared] = {}
    unit: str | None = None  # the customer column, or "row"
    max_rows_per_unit: Annotated[int, Field(ge=1, le=100_000)] | None = None
    rules: list[Rule] = []
    locale: str = "en_US"
