"""LEACE: the least change to features after which no linear model can tell the groups apart."""

import numpy as np


def eraser(features: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A centre and a matrix: the erased features are ``centre + (features - centre) @ matrix``.

    Weight the rows so that group and diagnosis are unrelated. Otherwise the part of the diagnosis that goes with
    the group is erased too, and the gap reverses instead of closing.
    """
    weights = weights / weights.sum()
    centre = weights @ features
    weighted = (features - centre).T * weights
    covariance = weighted @ (features - centre)
    cross = weighted @ (groups[:, None] == np.unique(groups)[1:])
    # The ridge stands in for a pseudo-inverse. Erasure is exact whatever its size; only "least" is approximate.
    ridge = (1e-4 * np.trace(covariance) / len(centre) + 1e-12) * np.eye(len(centre))
    reading = np.linalg.solve(covariance + ridge, cross)
    return centre, np.eye(len(centre)) - reading @ np.linalg.pinv(cross.T @ reading) @ cross.T
