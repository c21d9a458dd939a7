"""A round of AIM: pick the cliques that the model gets most wrong, and measure them.

Common classes have the rows to show how features relate. Rare ones do not, and are better spent on
the few cliques that tell them apart. So each stratum of classes gets cliques of its own, and one
release measures them all at the price of one stratum's.
"""

from dataclasses import dataclass

import numpy as np

from synthlake.contract import Job
from synthlake.domain.layout import Layout
from synthlake.methods.counting.measured import Clique, Measurements, Resolution
from synthlake.methods.counting.mixture import Mixture
from synthlake.methods.counting.triples import Triples

SELECT_SHARE = 0.06  # of a pick's budget, for the exponential mechanism
TYPICAL_CELLS = 45  # a marginal of this size gets a pick's whole budget
# In standard deviations a cell, what noise adds to the error in the counts and in the class. It is
# less than the mean noise, since the fit smooths much of that away.
NOISE_ERRORS = 0.32, 0.42
TRIPLE_NOISE_ERROR = 0.35  # a little more, as only the counts of a triple compete
CLASS_TURN = 6  # where no class is rare, one pick in so many goes by the error in the class
RARE_PICKS = 0.75  # rare classes get this share of the picks, each with that much less noise
LENGTH = 4096  # of one row's weighted counts; weights are whole, since the noise is discrete


@dataclass(frozen=True)
class Pick:
    """A clique that was chosen for a stratum, with its exact marginal there."""

    clique: Clique
    stratum: int
    exact: np.ndarray
    share: float  # of the table's rows that were counted
    size: float  # its claim on the budget, where a typical marginal's is 1


class Selector:
    """Spends a fit's budget on cliques, round by round."""

    def __init__(
        self,
        job: Job,
        levels: list[Resolution],
        pairs: np.ndarray,
        measured: Measurements,
        picks: int,
    ) -> None:
        self._ledger, self._levels, self._pairs = job.ledger, levels, pairs
        self._measured, self._picks, self._turn = measured, picks, 0
        self._pick_rho = job.ledger.remaining / picks
        self._select_rho = self._pick_rho * SELECT_SHARE
        # Where noise hides the errors, favour pairs of features that each tell the classes apart.
        telling = _class_gaps(job.layout, measured.singles)[pairs].prod(1)
        self._favour = np.log(telling) * job.ledger.sigma(self._select_rho)
        self.triples = Triples([], [], 1)

    def measure(self, mixture: Mixture, rho: float) -> None:
        """One round, which spends `rho`."""
        ledger, strata = self._ledger, self._measured.strata
        left_after, scores = ledger.remaining - rho, self._scores(mixture)
        wanted = rho / self._pick_rho
        picks = [self._picked(scores, 0, wanted)]
        if len(strata) > 1:
            picks.append(self._picked(scores, 1, wanted * RARE_PICKS))
        self._release(picks, ledger.remaining - left_after)

    def _picked(self, scores: np.ndarray, stratum: int, wanted: float) -> list[Pick]:
        """Pick for a stratum until the sizes come to about `wanted`."""
        scores, families = scores.copy(), self._families()
        picks: list[Pick] = []
        taken, classes = 0.0, len(self._measured.singles)
        takes_turns = classes > 1 and len(self._measured.strata) == 1
        while not picks or taken < wanted - 0.5:
            self._turn += 1
            by_class = self._turn % CLASS_TURN == 0 if takes_turns else stratum > 0
            choice = self._ledger.select(
                "choosing marginals", scores[int(by_class)], self._select_rho
            )
            # Not again, at any resolution, until the model has learned from it.
            scores[:, families == families[choice]] -= self._measured.rows
            picks.append(self._pick(choice, stratum))
            taken += picks[-1].size + SELECT_SHARE
        return picks

    def _release(self, by_stratum: list[list[Pick]], rho: float) -> None:
        """Measure all picks at once.

        A row is in one cell of each of its own stratum's marginals, and in no other. Each
        stratum's weights have a length of at most LENGTH, so that is the sensitivity.
        """
        picks, weights = [], []
        for own in by_stratum:
            sizes = np.array([pick.size for pick in own])
            picks += own
            weights += np.floor(LENGTH * np.sqrt(sizes / sizes.sum())).astype(int).tolist()
        weighted = [w * pick.exact.ravel() for pick, w in zip(picks, weights, strict=True)]
        noisy = self._ledger.counts("marginals", np.concatenate(weighted), rho, LENGTH)
        parts = np.split(noisy, np.cumsum(list(map(len, weighted)))[:-1])
        sigma = LENGTH * self._ledger.sigma(rho)
        for pick, weight, part in zip(picks, weights, parts, strict=True):
            counts = part.reshape(pick.exact.shape) / weight
            self._measured.add(pick.clique, pick.stratum, counts, sigma / weight, pick.share)

    def _scores(self, mixture: Mixture) -> np.ndarray:
        """Two kinds of error × cliques. One row moves a score by at most 1.

        The pairs come first, a resolution at a time, and then the triples.
        """
        measured, pairs, triples = self._measured, self._pairs, self.triples
        weights, tables = mixture.parameters()
        weights, common = weights * measured.rows, measured.strata[0]
        gaps = [level.gaps(weights, tables, common)[:, *pairs.T] for level in self._levels]
        cells = np.array([level.sizes[pairs].prod(1) for level in self._levels])
        classes = np.array([len(common), len(measured.strata[-1])])
        costs = np.multiply.outer(NOISE_ERRORS * classes, self._noise(cells))
        of_pairs = np.stack(gaps, axis=1) - costs + self._favour
        # A triple competes on its error in the counts alone.
        cells = np.array([clique.cells for clique in triples.cliques])
        of_triples = np.full((2, len(cells)), -measured.rows)
        of_triples[0] = triples.gaps(weights, tables, common) + self._favour.mean()
        of_triples[0] -= TRIPLE_NOISE_ERROR * len(common) * self._noise(cells)
        return np.hstack([of_pairs.reshape(2, -1), of_triples])

    def _families(self) -> np.ndarray:
        """For each score, a number that the same features share at every resolution."""
        sets = [clique.features for clique in self.triples.cliques]
        of_pairs = np.tile(np.arange(len(self._pairs)), len(self._levels))
        return np.r_[of_pairs, [len(self._pairs) + sets.index(features) for features in sets]]

    def _pick(self, choice: int, stratum: int) -> Pick:
        level, pair = divmod(choice, len(self._pairs))
        if level < len(self._levels):
            clique = Clique(self._levels[level], tuple(self._pairs[pair].tolist()))
            exact, share = clique.level.marginal(*clique.features), 1.0
        else:
            place = choice - len(self._levels) * len(self._pairs)
            clique, exact = self.triples.cliques[place], self.triples.exact[place]
            share = self.triples.share
        own = exact[self._measured.strata[stratum]]
        return Pick(clique, stratum, own, share, float(self._size(clique.cells)))

    def _size(self, cells: np.ndarray | int) -> np.ndarray:
        """The summed error is least when a marginal's share goes with its cells to the 2/3."""
        return np.minimum((cells / TYPICAL_CELLS) ** (2 / 3), self._picks / 4)

    def _noise(self, cells: np.ndarray) -> np.ndarray:
        """The deviations of all of a marginal's cells in one class, which its error must beat."""
        return cells * self._ledger.sigma(self._pick_rho) / np.sqrt(self._size(cells))


def _class_gaps(layout: Layout, singles: np.ndarray) -> np.ndarray:
    """Per feature, how far the classes' distributions lie from their mean; never quite 0."""
    shares = singles / singles[:, layout.span(0)].sum(1, keepdims=True)
    return np.add.reduceat(np.abs(shares - shares.mean(0)).mean(0), layout.starts) + 0.02
