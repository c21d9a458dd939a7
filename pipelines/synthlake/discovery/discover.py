"""Find a table's domain from counts, paying for each from the budget."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pyarrow as pa

from synthlake.columns import types
from synthlake.config import Declared, Role
from synthlake.discovery import roles
from synthlake.discovery.identifiers import settle_roles
from synthlake.discovery.probes.common import Allowance, Counter
from synthlake.discovery.probes.labels import LABEL_SHARE, FreshProbe, LabelProbe
from synthlake.discovery.probes.numbers import NumberProbe
from synthlake.domain.domain import Domain
from synthlake.domain.features import OTHER, Feature, Labels
from synthlake.domain.table import Batch, Table
from synthlake.errors import DataError, TooSmallError
from synthlake.privacy.mechanisms import Mechanisms

Probe = LabelProbe | NumberProbe | FreshProbe

ROW_COUNT_SHARE = 0.01
SPARE_SHARE = 0.2
LEAST_SHARE, SAMPLED_SHARE = 0.05, 0.2  # of the budget, for the domain of a table or of a sample
SAMPLE_ROWS = 1_000_000
FEWEST_ROWS = 10
TAIL_SHARE, TAIL_LABEL = 0.12, 0.005  # spent on long tails, if it reaches labels this rare
REMEDY = "Declare categories and bounds, use fewer columns, or raise ε."


def discover(
    table: Table,
    ledger: Mechanisms,
    declared: Mapping[str, Declared],
    target: str | None = None,
) -> Domain:
    """A count, two passes over the table or a sample, and one over any likely identifiers."""
    types.require_supported(table.schema)
    schema = pa.schema(
        field.with_nullable(field.nullable and declared.get(field.name, Declared()).nullable)
        for field in table.schema
    )
    probes = [
        probe
        for column, field in enumerate(schema)
        for probe in _probes(
            column, field, declared.get(field.name, Declared()), field.name == target
        )
    ]
    columns = [probe.column for probe in probes]
    # A rare class that the domain misses is lost to every method, so the target gets more.
    weights = [max(len(probes) / 4, 1) if schema.names[c] == target else 1 for c in columns]
    if not (count := table.count()):
        raise DataError("The table has no rows. Check the source, and the filter if there is one.")
    allowance = _allowance(ledger, count, probes, weights)
    rows, sample = allowance.rows, table
    # A table is sampled if it has far more rows than the rarest label needs to be clear.
    rho = allowance.rho * SAMPLED_SHARE / LEAST_SHARE
    enough = max(ledger.threshold(rho, allowance.delta_share) / LABEL_SHARE, SAMPLE_ROWS)
    if rows > 2 * enough:
        sample = table.split(enough / rows)[1]
    count, *first = sample.total(partial(_count, columns, [p.first_pass() for p in probes]))
    if sample is not table:
        allowance = _allowance(ledger, count, probes, weights, SAMPLED_SHARE)
    notes = _check_size(allowance, probes)
    paid = [
        (p, replace(allowance, rho=allowance.rho * w)) for p, w in zip(probes, weights, strict=True)
    ]
    counters = [p.second_pass(found, own) for (p, own), found in zip(paid, first, strict=True)]
    _, *second = sample.total(partial(_count, columns, counters))
    counted = [(p, found, own) for (p, own), found in zip(paid, second, strict=True)]
    _find_labels(
        [(p, found, own) for p, found, own in counted if isinstance(p, LabelProbe)], allowance
    )
    features = [p.finish(found, own) for p, found, own in counted]
    if sample is not table:
        features = [feature.scaled(rows / allowance.rows) for feature in features]
    features = settle_roles(table, features, declared, replace(allowance, rows=rows))
    domain = Domain(table.schema, tuple(features), rows, target=target)
    if replaced := ", ".join(f"{name!r} ({role})" for name, role in domain.replaced.items()):
        notes.append(
            f"Replaced with made-up values: {replaced}. Declare the role 'learn' to learn one."
        )
    return replace(
        domain, notes=(*notes, *_pooling_notes(schema, features), *_target_notes(domain))
    )


def _probes(column: int, field: pa.Field, declared: Declared, is_target: bool) -> list[Probe]:
    role = (
        declared.role
        if declared.is_settled
        else roles.by_name(field.name, field.type, roles.CERTAIN)
    )
    if role not in (None, "learn", "drop"):
        return [FreshProbe(column, field, cast(Role, role))]
    parts = types.parts(field.type)
    if parts == ("label",) or declared.categories is not None:
        return [LabelProbe(column, field, declared, is_target)]
    return [NumberProbe(column, field, part, declared) for part in parts]


def _find_labels(probes: list[tuple[LabelProbe, list[Any], Allowance]], common: Allowance) -> None:
    """Most columns show all their labels at a glance. What they save goes to those that do not."""
    unsure = {probe: own for probe, found, own in probes if probe.glance(found, own)}
    saved = (
        LabelProbe.CLOSER * sum(not probe.public for probe, _, _ in probes) / max(len(unsure), 1)
    )
    for probe, own in unsure.items():
        extra = min(saved, 5 * probe.CLOSER) - probe.CLOSER
        probe.look_closer(own, probe.CLOSER + extra * common.rho / own.rho)
    # A long tail, as of countries, would put much of a column in one made-up label.
    ledger, rows = common.ledger, common.rows
    tailed = [p for p in unsure if max(0.04 * rows, 4 * p.rest_sigma) < p.rest[0] < rows / 2]
    for probe in tailed:
        rho = TAIL_SHARE * ledger.total / len(tailed)
        reached = ledger.threshold(rho, common.delta_share) < TAIL_LABEL * rows
        if reached and rho / common.rho > 3 * saved and common.affords(rho / common.rho):
            probe.look_closer(common, rho / common.rho)


def _count(columns: list[int], counters: list[Counter], batch: Batch) -> list[Any]:
    pairs = zip(columns, counters, strict=True)
    return [len(batch), *(counter(batch.column(column)) for column, counter in pairs)]


def _allowance(
    ledger: Mechanisms,
    count: int,
    probes: Sequence[Probe],
    weights: list[float],
    least: float = LEAST_SHARE,
) -> Allowance:
    """Release the row count, then give the domain more of the budget the smaller the table is."""
    rho = ledger.total * ROW_COUNT_SHARE
    rows = float(ledger.counts("row count", np.array([count]), rho)[0])
    most_rows = rows + 12 * ledger.sigma(rho)
    rows = max(rows, 1)
    whole = ledger.remaining / float(np.dot([probe.cost for probe in probes], weights))
    # The share of the table that a label would need if the domain had the whole budget.
    needed = ledger.threshold(whole, 1 / len(probes)) / rows
    share = max(min(2.8 * math.sqrt(needed), 0.24), min(4 * needed, 0.5), least)
    spare = [SPARE_SHARE * ledger.remaining]
    return Allowance(ledger, whole * share, 1 / (3 * len(probes)), rows, most_rows, spare)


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


def _target_notes(domain: Domain) -> list[str]:
    if (
        domain.target is None
        or (domain.features[domain.features_of(domain.target)[0]].weights > 0).sum() > 1
    ):
        return []
    return [
        f"Only one value of the target {domain.target!r} was found, so any rarer class is lost. "
        "Declare its categories, or raise ε."
    ]
