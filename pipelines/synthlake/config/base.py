"""What all settings share: their checks, and the wording of their errors."""

import codecs
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from synthlake.errors import ConfigError, suggest

Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Epsilon = Positive
Delta = Annotated[float, Field(gt=0, le=1e-3)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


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


def checked[S: Settings](kind: type[S], values: dict[str, Any]) -> S:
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


class CommandSettings(Settings):
    csv: CsvSettings = CsvSettings()
    experiment: str | None = None
    quiet: bool = False
