"""The Fréchet distance between two Gaussians, which on an encoder's features is the FID."""

from typing import NamedTuple

import numpy as np


class Gaussian(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> "Gaussian":
        return cls(features.mean(axis=0, dtype=float), np.atleast_2d(np.cov(features, rowvar=False)))


def frechet(one: Gaussian, other: Gaussian) -> float:
    """Squared, as is usual. Only symmetric matrices are factored, so fewer images than features will do."""
    values, vectors = np.linalg.eigh(one.covariance)
    root = vectors * np.sqrt(values.clip(0))
    shared = np.sqrt(np.linalg.eigvalsh(root.T @ other.covariance @ root).clip(0)).sum()
    spread = np.trace(one.covariance) + np.trace(other.covariance) - 2 * shared
    return max(float(np.sum((one.mean - other.mean) ** 2) + spread), 0.0)
