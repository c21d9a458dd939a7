"""Smooth inputs for binned numbers, so that neighbouring bins learn together."""

import numpy as np

COSINES = 6  # part of the saved format; slow enough to follow a trend and not one bin's noise


def cosine_basis(codes: int, ordered: int) -> np.ndarray:
    """Codes × cosines, over a feature's first `ordered` codes. Zero if it has few bins or none."""
    basis, frequencies = np.zeros((codes, COSINES)), np.arange(1, COSINES + 1)
    if ordered > COSINES:
        middles = (np.arange(ordered) + 0.5) / ordered
        basis[:ordered] = np.cos(np.pi * np.outer(middles, frequencies))
    return basis / frequencies**0.5
