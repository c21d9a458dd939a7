"""Turn the features that identify someone into fresh ones."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from synthlake.columns import types
from synthlake.config import Declared, Role
from synthlake.discovery import roles
from synthlake.discovery.probes.common import Allowance
from synthlake.domain.features import Feature, Labels, Numbers
from synthlake.domain.fresh import Fresh
from synthlake.domain.table import Batch, Table

POOLED = 0.9  # a text column with this share of rare labels may be an identifier
TRACKED = 100_000  # about how many of a column's values are followed to see if they repeat
SHARED = 0.25  # repeats per distinct value, which show that job titles are nobody's own
LOOKED_AT = 0.3  # the cost of each release here


def settle_roles(
    table: Table,
    features: list[Feature],
    declared: Mapping[str, Declared],
    allowance: Allowance,
) -> list[Feature]:
    """Takes one more pass, and only if some column needs it."""
    schema = table.schema
    features = [
        feature
        if name in declared and declared[name].is_settled
        else _by_evidence(name, schema, feature)
        for feature in features
        for name in [schema.names[feature.column]]
    ]
    unclear = [
        index
        for index, f in enumerate(features)
        if isinstance(f, Labels)
        and f.weights[-2] > POOLED * f.weights[:-1].sum()
        and not declared.get(schema.names[f.column], Declared()).is_settled
    ]
    if not unclear:
        return features
    asked = [schema.names[features[index].column] for index in unclear]
    count = partial(_count, math.ceil(allowance.rows / TRACKED))
    for index, name, (shapes, values, rows) in zip(
        unclear, asked, table.select(asked).total(count), strict=True
    ):
        # A row either repeats a value or is its first, so it moves one of the two counts by one.
        (repeats, distinct), sigma = allowance.counts(
            "repeats", np.array([rows - len(values), len(values)]), LOOKED_AT
        )
        noisy, _ = allowance.counts("shapes", shapes, LOOKED_AT)
        role = [*roles.SHAPES, "name", "id", None][int(np.argmax(noisy))]
        # Categories, too many for this budget: few for their rows, or named so and shared.
        shared = roles.names_an_attribute(name) and repeats > SHARED * distinct
        if role and (role in roles.SHAPES or not (shared or distinct < 0.1 * repeats + 4 * sigma)):
            features[index] = _fresh(features[index], role)
    return features


def _by_evidence(name: str, schema: pa.Schema, feature: Feature) -> Feature:
    role = None
    if isinstance(feature, Labels) and types.is_text(feature.values.type):
        safe = roles.shapes(feature.values) >= len(roles.SHAPES)
        weights = feature.weights
        weights = np.r_[weights[:-2][safe], weights[-2] + weights[:-2][~safe].sum(), weights[-1]]
        feature = replace(
            feature,
            values=feature.values.filter(safe),
            weights=weights,
            noise=feature.noise[np.r_[safe, True, True]],
            codes=np.arange(len(weights)),
        )
        role = roles.of_labels(name, feature)
    elif isinstance(feature, Numbers):
        role = roles.of_numbers(name, schema.types[feature.column], feature)
    return _fresh(feature, role) if role else feature


def _fresh(feature: Feature, role: Role) -> Fresh:
    weights = np.array([feature.weights[:-1].sum(), feature.weights[-1]])
    return Fresh(
        column=feature.column,
        weights=weights,
        noise=feature.noise[-2:],
        codes=np.arange(2),
        role=role,
    )


def _count(stride: int, batch: Batch) -> list[Any]:
    counted = []
    for column in batch.columns:
        found = column.drop_null().value_counts()
        values, counts = found.field("values"), found.field("counts").to_numpy()
        # Chosen by value, so that a followed value is followed in every batch.
        hashes = pd.util.hash_array(values.to_numpy(zero_copy_only=False), categorize=False)
        followed = hashes % np.uint64(stride) == 0
        values, counts = values.filter(followed), counts[followed]
        shapes = roles.shapes(values)
        by_shape = np.bincount(shapes, counts, len(roles.SHAPES) + 3).astype(np.int64)
        counted.append([by_shape, pa.array(hashes[followed]), int(counts.sum())])
    return counted
