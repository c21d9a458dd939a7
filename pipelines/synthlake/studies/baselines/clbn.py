"""CLBN: the Chow-Liu tree, which keeps the pairs of columns that share the most information."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from synthlake.contract import Job, Traits, Weights, option
from synthlake.methods import privbayes
from synthlake.methods.counting.pairs import coarsen, count_pairs, pooling
from synthlake.methods.privbayes import RESOLUTIONS, sample

__all__ = ["TRAITS", "Options", "fit", "sample"]
TRAITS = Traits(private=False, trains="from counts", max_width=privbayes.TRAITS.max_width)


@dataclass(frozen=True)
class Options:
    """What a user may set."""

    bins: int = option(15, ge=2, le=16)


def fit(job: Job, options: Options) -> Weights:
    """Grow the spanning tree of most mutual information, and return it in PrivBayes's arrays."""
    layout = job.layout
    counts = job.total(partial(count_pairs, layout)).sum(0)
    joint, single = (counts + counts.T) / layout.rows, np.diag(counts) / layout.rows
    terms = joint * np.log((joint + 1e-12) / (np.outer(single, single) + 1e-12))
    information = np.add.reduceat(np.add.reduceat(terms, layout.starts), layout.starts, axis=1)
    order = [0]
    weights = {"table.0": single[None, layout.span(0)], "parents.0": np.zeros((0, 2), int)}
    while len(order) < len(layout.sizes):  # Prim's algorithm
        information[:, order[-1]] = -np.inf
        parent, child = divmod(int(information[order].argmax()), len(layout.sizes))
        pool = pooling(coarsen(layout, order[parent], *RESOLUTIONS[0]))
        weights[f"table.{child}"] = (
            pool.T @ joint[layout.span(order[parent]), layout.span(child)] + 1e-12
        )
        weights[f"parents.{child}"] = np.array([[order[parent], 0]])
        order.append(child)
    return weights | {"order": np.array(order)}
