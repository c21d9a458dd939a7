"""Exact nearest neighbours by matrix products, in a form that adds up over batches."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from synthlake.evaluation.threads import in_parallel

BLOCK_CELLS = 2**21


@dataclass(frozen=True)
class Nearest:
    distances: np.ndarray  # queries × rank, nearest first
    answers: np.ndarray  # something that the nearest row holds

    def __add__(self, other: "Nearest") -> "Nearest":
        merged = np.sort(np.hstack([self.distances, other.distances]))[:, : self.distances.shape[1]]
        mine = self.distances[:, 0] <= other.distances[:, 0]
        return Nearest(merged, np.where(mine, self.answers, other.answers))


def nearest(
    among: np.ndarray, queries: np.ndarray, rank: int = 1, answers: np.ndarray | None = None
) -> Nearest:
    """Distances to each query's `rank` nearest rows; infinite where there are too few."""
    distances = np.full((len(queries), rank), np.inf)
    if not len(among):
        return Nearest(distances, np.zeros(len(queries), int))
    lengths = np.einsum("ij,ij->i", among, among)
    # Single precision is twice as fast, and enough to find neighbours of modest length.
    kind: Any = (
        np.float32 if np.quantile(lengths, 0.99) < 1e3 and lengths.max() < 1e30 else np.float64
    )
    right = np.vstack([-2 * among.T, lengths]).astype(kind)
    left = np.hstack([queries, np.ones((len(queries), 1))]).astype(kind)
    found = np.zeros((len(queries), min(rank, len(among))), int)
    step = max(BLOCK_CELLS // len(among), 64)

    def search(start: int) -> None:
        gaps = left[start : start + step] @ right
        for column in found[start : start + step].T:
            column[:] = gaps.argmin(1)
            gaps[np.arange(len(gaps)), column] = np.inf

    in_parallel(search, range(0, len(queries), step))
    for place, column in enumerate(found.T):
        distances[:, place] = np.linalg.norm(queries - among[column], axis=1)
    return Nearest(np.sort(distances), found[:, 0] if answers is None else answers[found[:, 0]])
