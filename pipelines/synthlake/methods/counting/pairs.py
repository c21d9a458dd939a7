"""Counts of every pair of features within each class, in one pass."""

import numpy as np

from synthlake.domain.layout import Layout, group_by_weight, group_in_order


def count_pairs(layout: Layout, codes: np.ndarray) -> np.ndarray:
    """Classes × flat × flat. Blocks above the diagonal are pairs; the diagonal is single codes."""
    sizes, classes = layout.sizes, len(layout.class_shares)
    counts = np.zeros((classes, layout.width, layout.width), np.int64)
    labels = layout.class_of(codes)
    columns = np.asfortranarray(codes, np.intp)
    rows = np.arange(layout.width)
    for left, left_size in enumerate(sizes):
        key = labels * left_size + columns[:, left]
        cells = classes * left_size
        single = np.bincount(key, minlength=cells).reshape(classes, -1)
        counts[:, rows[layout.span(left)], rows[layout.span(left)]] = single
        for right in range(left + 1, len(sizes)):
            joint = np.bincount(columns[:, right] * cells + key, minlength=cells * sizes[right])
            block = joint.reshape(-1, classes, left_size).transpose(1, 2, 0)
            counts[:, layout.span(left), layout.span(right)] = block
    return counts


def coarsen(layout: Layout, feature: int, bins: int, labels: int) -> np.ndarray:
    """A group for each code: at most `bins` ranges of a number, or `labels` labels."""
    counts, ordered = layout.counts[layout.span(feature)], layout.ordered[feature]
    if not ordered:
        return group_by_weight(counts, labels)
    ranges = group_in_order(counts[:ordered], bins)
    return np.r_[ranges, ranges[-1] + 1 + np.arange(len(counts) - ordered)]


def pooling(groups: np.ndarray) -> np.ndarray:
    """Codes × groups: the matrix that adds codes up into their groups."""
    return np.eye(groups.max() + 1, dtype=np.float32)[groups]


def draw(tables: np.ndarray, which: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """For each row, a column drawn from the row of `tables` that `which` names."""
    ends = np.cumsum(tables, axis=1, dtype=np.float64)
    ends = ends / ends[:, -1:] + np.arange(len(tables))[:, None]
    found = np.searchsorted(ends.ravel(), which + uniform, "right")
    return np.minimum(found - which * tables.shape[1], tables.shape[1] - 1)
