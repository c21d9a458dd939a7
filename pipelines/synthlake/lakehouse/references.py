"""Public reference tables, whose rows give a column's categories or a rule's combinations."""

from collections.abc import Mapping
from typing import Any

from synthlake.columns.names import require_columns
from synthlake.config import CsvSettings, checked
from synthlake.config.tables import MAX_CATEGORIES
from synthlake.engines.tables import as_table, seeded_keys
from synthlake.errors import ConfigError
from synthlake.lakehouse.paths import local_path
from synthlake.lakehouse.session import Session
from synthlake.lakehouse.sources import open_source

KEYS = {"table", "columns", "column", "csv"}


def with_references_read(values: dict[str, Any], source: Any, session: Session) -> dict[str, Any]:
    """Unchecked settings, with each `{table: ...}` replaced by the values that the table holds.

    Anything of another shape is left for the settings' own checks to refuse.
    """
    values = dict(values)
    if isinstance(declared := values.get("declare"), Mapping):
        values["declare"] = declared = dict(declared)
        for name, facts in declared.items():
            if isinstance(facts, Mapping) and isinstance(facts.get("categories"), Mapping):
                rows = _rows(facts["categories"], [name], source, session)
                declared[name] = {**facts, "categories": [value for (value,) in rows]}
    if isinstance(rules := values.get("rules"), list):
        values["rules"] = rules = list(rules)
        for place, rule in enumerate(rules):
            listed = rule.get("combinations") if isinstance(rule, Mapping) else None
            if isinstance(listed, Mapping) and isinstance(listed.get("allowed"), Mapping):
                rows = _rows(listed["allowed"], listed.get("columns") or [], source, session)
                rules[place] = {**rule, "combinations": {**listed, "allowed": rows}}
    return values


def _rows(
    reference: Mapping[str, Any], names: list[str], source: Any, session: Session
) -> list[list[Any]]:
    """The distinct rows of the reference's columns, which by default have the same `names`."""
    if "table" not in reference or set(reference) - KEYS:
        raise ConfigError("Write a reference as {table: ..., column: ...}, or with `columns`.")
    given, keys = reference["table"], seeded_keys(0)
    are_named = isinstance(given, str) and isinstance(source, str)
    if given is source or (are_named and _place(given) == _place(source)):
        raise ConfigError(
            "A reference table is taken as public, so it cannot be the source. Name a list that "
            "does not come from the customers' rows."
        )
    if isinstance(given, str):  # a text file's values stay text, and get their column's type later
        table = open_source(
            session, given, checked(CsvSettings, {"header": True, **reference.get("csv", {})}), keys
        ).table
    else:
        table = as_table(given, keys)
    names = reference.get("columns") or ([reference["column"]] if "column" in reference else names)
    require_columns(table.schema.names, reference=names)
    if table.count() > MAX_CATEGORIES:
        raise ConfigError(
            f"A reference table has at most {MAX_CATEGORIES:,} rows. Use a shorter one."
        )
    columns = (column.to_pylist() for column in table.select(names).local().rows.columns)
    return list(map(list, dict.fromkeys(zip(*columns, strict=True))))


def _place(text: str) -> str:
    return str(local_path(text) or text.replace("`", "").lower())
