"""Adjust p-values for the number of tests. A NaN is a test that was not made: it stays, and is not counted."""

import numpy as np
from numpy.typing import ArrayLike


def holm(p: ArrayLike) -> np.ndarray:
    """Controls the chance of any false alarm, however the tests depend on each other."""
    adjusted, order = _ascending(p)
    steps = adjusted[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(steps), 1)
    return adjusted


def benjamini_yekutieli(p: ArrayLike) -> np.ndarray:
    """Controls the expected share of false alarms among the findings, under any dependence."""
    adjusted, order = _ascending(p)
    ranks = np.arange(1, len(order) + 1)
    steps = adjusted[order] * len(order) / ranks * np.sum(1 / ranks)
    adjusted[order] = np.minimum(np.minimum.accumulate(steps[::-1])[::-1], 1)
    return adjusted


def _ascending(p: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    values = np.array(p, float)
    return values, np.argsort(values, kind="stable")[: np.sum(~np.isnan(values))]
