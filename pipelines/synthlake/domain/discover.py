"""Find a table's domain from counts, paying for each from the budget."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pyarrow as pa

from synthlake.config import Declared, Role
from synthlake.domain import roles, types
from synthlake.domain.domain import Domain
from synthlake.domain.features import OTHER, Feature, Labels
from synthlake.domain.identifiers import settle_roles
from synthlake.domain.probes import Allowance, Counter, FreshProbe, LabelProbe, NumberProbe, Probe
from synthlake.domain.table import Table
from synthlake.errors import DataError, TooSmallError
from synthlake.privacy.ledger import Releaser

ROW_COUNT_SHARE = 0.01
FEWEST_ROWS = 10
TAIL_SHARE, TAIL_LABEL = 0.12, 0.005  # spent on long tails, if it reaches labels this rare
REMEDY = "Declare categories and bounds, use fewer columns, or raise ε."


def discover(
    table: Table, ledger: Releaser, declared: Mapping[str, Declared], ask_for_unit: bool = False
) -> Domain:
    """Two passes over the table, whatever its size, and a third if it may hold identifiers."""
    types.require_supported(table.schema)
    schema = pa.schema(
        field.with_nullable(field.nullable and declared.get(field.name, Declared()).nullable)
        for field in table.schema
    )
    probes = [
        probe
        for column, field in enumerate(schema)
        for probe in _probes(column, field, declared.get(field.name, Declared()))
    ]
    columns = [probe.column for probe in probes]
    count, *first = table.total(partial(_count, columns, [p.first_pass() for p in probes]))
    if not count:
        raise DataError("The table has no rows. Check the source, and the filter if there is one.")
    allowance = _allowance(ledger, count, probes)
    notes = _check_size(allowance, probes)
    counters = [p.second_pass(found, allowance) for p, found in zip(probes, first, strict=True)]
    _, *second = table.total(partial(_count, columns, counters))
    _find_labels(
        [(p, found) for p, found in zip(probes, second, strict=True) if isinstance(p, LabelProbe)],
        allowance,
    )
    features = [p.finish(found, allowance) for p, found in zip(probes, second, strict=True)]
    features = settle_roles(table, features, declared, allowance, ask_for_unit)
    domain = Domain(table.schema, tuple(features), allowance.rows)
    if replaced := ", ".join(f"{name!r} ({role})" for name, role in domain.replaced.items()):
        notes.append(
            f"Replaced with made-up values: {replaced}. Declare the role 'learn' to learn one."
        )
    return replace(domain, notes=(*notes, *_pooling_notes(schema, features)))


def _probes(column: int, field: pa.Field, declared: Declared) -> list[Probe]:
    role = (
        declared.role
        if declared.is_settled
        else roles.by_name(field.name, field.type, roles.CERTAIN)
    )
    if role not in (None, "learn", "drop"):
        return [FreshProbe(column, field, cast(Role, role))]
    parts = types.parts(field.type)
    if parts == ("label",) or declared.categories is not None:
        return [LabelProbe(column, field, declared)]
    return [NumberProbe(column, field, part, declared) for part in parts]


def _find_labels(probes: list[tuple[LabelProbe, list[Any]]], allowance: Allowance) -> None:
    """Most columns show all their labels at a glance. What they save goes to those that do not."""
    unsure = [probe for probe, found in probes if probe.glance(found, allowance)]
    saved = LabelProbe.CLOSER * sum(not probe.public for probe, _ in probes)
    for probe in unsure:
        probe.look_closer(allowance, min(saved / len(unsure), 5 * probe.CLOSER))
    # A long tail, as of countries, would put much of a column in one made-up label.
    tailed = [
        p
        for p in unsure
        if max(0.04 * allowance.rows, 4 * p.rest_sigma) < p.rest[0] < allowance.rows / 2
    ]
    for probe in tailed:
        rho = TAIL_SHARE * allowance.ledger.total / len(tailed)
        reached = (
            allowance.ledger.threshold(rho, allowance.delta_share) < TAIL_LABEL * allowance.rows
        )
        if reached and rho / allowance.rho > 3 * saved / len(unsure):
            probe.look_closer(allowance, rho / allowance.rho)


def _count(columns: list[int], counters: list[Counter], batch: pa.RecordBatch) -> list[Any]:
    pairs = zip(columns, counters, strict=True)
    return [len(batch), *(counter(batch.column(column)) for column, counter in pairs)]


def _allowance(ledger: Releaser, count: int, probes: Sequence[Probe]) -> Allowance:
    """Release the row count, then give the domain more of the budget the smaller the table is."""
    rho = ledger.total * ROW_COUNT_SHARE
    rows = float(ledger.counts("row count", np.array([count]), rho)[0])
    most_rows = rows + 12 * ledger.sigma(rho)
    rows = max(rows, 1)
    whole = ledger.total / sum(probe.cost for probe in probes)
    # The share of the table that a label would need if the domain had the whole budget.
    needed = ledger.threshold(whole, 1 / len(probes)) / rows
    share = min(max(2.8 * math.sqrt(needed), 0.05), 0.22)
    return Allowance(ledger, whole * share, 1 / (3 * len(probes)), rows, most_rows)


def _check_size(allowance: Allowance, probes: Sequence[Probe]) -> list[str]:
    rows = allowance.rows
    if not allowance.ledger.sigma(1):
        if rows < FEWEST_ROWS:
            raise TooSmallError(f"A model needs at least {FEWEST_ROWS} rows. Use a larger table.")
        return []
    threshold = allowance.ledger.threshold(allowance.rho, allowance.delta_share)
    declared = all(p.public for p in probes)
    size = f"about {rows:,.0f} rows by a noisy count"
    if rows < 1.5 * threshold and not declared:
        raise TooSmallError(
            f"The table is too small for its ε: it has {size}, and a value needs about "
            f"{threshold:,.0f} to be learned. {REMEDY}"
        )
    if rows < 20 * threshold:
        remedy = "Use fewer columns or raise ε." if declared else REMEDY
        return [f"The table is small for its ε ({size}), so the copy is rough. {remedy}"]
    return []


def _pooling_notes(schema: pa.Schema, features: Sequence[Feature]) -> list[str]:
    pooled = [
        f"{schema.names[feature.column]!r} ({feature.weights[-2] / feature.weights.sum():.1%})"
        for feature in features
        if isinstance(feature, Labels) and feature.weights[-2]
    ]
    if not pooled:
        return []
    return [
        f"Rare labels come out as {OTHER!r} in {', '.join(pooled)}. "
        "Declare a column's categories to keep them all."
    ]
