"""Secret randomness. No seed reaches it, and none of its state is kept."""

import os

import numpy as np


class SystemSource:
    """The operating system's entropy, directly or through OpenDP."""

    def words(self, size: int) -> np.ndarray:
        """Uniform 64-bit words."""
        return np.frombuffer(os.urandom(8 * size), np.uint64)

    def discrete_gaussian(self, counts: np.ndarray, sigma: float) -> np.ndarray:
        """The counts plus OpenDP's discrete Gaussian noise, which uses no floating point."""
        # opendp.prelude would also load scikit-learn, which takes longer than a small fit.
        from opendp import domains, measurements, metrics, mod

        mod.enable_features("contrib")
        space = domains.vector_domain(domains.atom_domain(T="i64")), metrics.l2_distance(T="f64")
        return np.array(measurements.make_gaussian(*space, scale=sigma)(counts.tolist()))


SOURCE = SystemSource()  # tests replace this; no option does


def keys(size: int) -> np.ndarray:
    """Random 64-bit integers, which decide each unit's holdout, shard and place in a cap."""
    return SOURCE.words(size).view(np.int64)


def uniform(size: int) -> np.ndarray:
    """Floats strictly between 0 and 1."""
    return ((SOURCE.words(size) >> np.uint64(12)) + 0.5) * 2.0**-52


def normal(size: int) -> np.ndarray:
    """Standard normal draws, by the Box-Muller transform.

    NumPy's sampler needs a generator whose state gives every later draw, and a training process
    does without SciPy. A million take 47 ms, against 38 ms with SciPy's inverse CDF.
    """
    radius, turn = uniform(size + size % 2).reshape(2, -1)
    radius, angle = np.sqrt(-2 * np.log(radius)), 2 * np.pi * turn
    return np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])[:size]


def gumbel(size: int) -> np.ndarray:
    """Standard Gumbel draws. The highest score after adding them is the exponential mechanism's."""
    return -np.log(-np.log(uniform(size)))


def with_discrete_gaussian(counts: np.ndarray, sigma: float) -> np.ndarray:
    """Whole numbers with exact discrete Gaussian noise added, as floats."""
    if not counts.size or not sigma:
        return counts.astype(float)
    noisy = SOURCE.discrete_gaussian(counts.astype(np.int64).ravel(), sigma)
    return noisy.astype(float).reshape(counts.shape)
