"""What all settings share: their checks, and the wording of their errors."""

import codecs
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from synthlake.errors import ConfigError, suggest

Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Epsilon = Positive
Delta = Annotated[float, Field(gt=0, le=1e-3)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
TextType = Literal[
    "boolean", "integer", "float", "float_comma", "text", "instant",
    "date", "date_day_first", "date_month_first", "date_year_first",
    "timestamp", "timestamp_day_first", "timestamp_month_first", "timestamp_year_first",
]  # fmt: skip


class Settings(BaseModel):
    """Frozen settings that refuse an unknown name, and suggest the right one."""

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


def checked[S: Settings](kind: type[S], values: dict[str, Any]) -> S:
    """Settings of a kind from plain values. Raises ConfigError for the first that is wrong."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise explained(error, "Setting") from None


def explained(error: ValidationError, subject: str) -> ConfigError:
    """The first of pydantic's errors, as a sentence about a setting or an option."""
    first = error.errors()[0]
    name = ".".join(str(part) for part in first["loc"])
    if first["type"] == "missing":
        return ConfigError(f"{subject} {name!r} is required.")
    return ConfigError(f"{subject} {name!r} cannot be {first['input']!r}. {first['msg']}.")


class CsvSettings(Settings):
    """How to read a delimited file, JSON Lines or a workbook. All of it is public."""

    encoding: str = "utf-8"
    separator: Annotated[str, Field(pattern=r"^[\t\x01-\x08\x1c-!#-~]$")] | None = None
    header: bool | None = None
    names: list[str] | None = None  # of a file without a header
    skip: Annotated[int, Field(ge=0, le=10**6)] | None = None  # lines above the table
    totals: bool | None = None  # whether rows that are labelled as totals are left out
    sheet: str | None = None
    types: dict[str, TextType] = {}
    last_years: dict[str, Annotated[int, Field(ge=100, le=9999)]] = {}  # for two-digit years

    @field_validator("encoding")
    @classmethod
    def _known(cls, name: str) -> str:
        try:
            "".encode(name)  # which refuses codecs that are not for text, such as hex
            return codecs.lookup(name).name
        except LookupError:
            raise ConfigError(
                f"Unknown encoding {name!r}. Use a name such as utf-8 or cp932."
            ) from None


class CommandSettings(Settings):
    """What every command takes."""

    csv: CsvSettings = CsvSettings()
    experiment: str | None = None
    quiet: bool = False
