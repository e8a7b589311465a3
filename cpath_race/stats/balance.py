"""Weights under which group and diagnosis are unrelated."""

import numpy as np
from scipy.sparse import csr_array


def balancing_weights(
    groups: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """``weights`` [..., rows] times P(group) P(label) / P(group, label), as measured under those weights.

    Groups and labels are whole numbers. A row of group -1, which is unknown, keeps its weight.
    """
    weights = np.ones(len(groups)) if weights is None else weights
    known, shape = groups >= 0, (groups.max() + 1, labels.max() + 1)
    cell = np.where(known, groups * shape[1] + labels, 0)
    cells = csr_array((known.astype(float), (cell, np.arange(len(cell)))), (np.prod(shape), len(cell)))
    counts = (cells @ weights.T).T.reshape(*weights.shape[:-1], *shape)
    expected = (
        counts.sum(-1, keepdims=True) * counts.sum(-2, keepdims=True) / counts.sum((-2, -1), keepdims=True)
    )
    factors = (expected / np.where(counts > 0, counts, np.inf)).reshape(*weights.shape[:-1], -1)
    return weights * np.where(known, factors[..., cell], 1)
