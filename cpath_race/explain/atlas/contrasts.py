"""Where two groups of registered images differ, with the chance of a false alarm held for the whole image."""

from math import ceil
from typing import NamedTuple

import numpy as np

from cpath_race.stats.permutation import patient_shuffles, permutation_p

_SHUFFLES_AT_ONCE = 128
_LEAST_VARIANCE = 1e-4
"""As a share of the pixel's own, so that rounding cannot pass for a difference."""


class Contrast(NamedTuple):
    difference: np.ndarray
    """The first group's mean less the second's."""
    z: np.ndarray
    """0 outside the pixels that were tested."""
    null: np.ndarray
    """The largest |Z| in the image, for each shuffle of the patients."""

    @property
    def peak(self) -> float:
        return float(np.abs(self.z).max())

    @property
    def p(self) -> float:
        return permutation_p(self.peak, self.null)

    def threshold(self, level: float) -> float:
        """A pixel whose |Z| is above this has a p below ``level``, corrected for every pixel."""
        allowed = ceil(round(level * (len(self.null) + 1), 9)) - 1
        return float(np.sort(self.null)[-allowed]) if allowed else np.inf


def contrast(images: np.ndarray, first: np.ndarray, tested: np.ndarray, shuffles: int, seed: int) -> Contrast:
    """``images`` [patients, H, W] has one for each patient, and ``first`` marks the first group's.

    Z is Welch's. That is the limit of dividing by the spread of balanced pseudo-groups, as the paper does, and
    it keeps a shuffle fair where the groups differ in size and in variance.
    """
    values = images[:, tested].astype(np.float32, copy=False)
    values -= values.mean(axis=0)
    values /= np.maximum(values.std(axis=0), 1e-6)
    squares, ours, theirs = values**2, int(first.sum()), int((~first).sum())
    total, total_squares = values.sum(axis=0), squares.sum(axis=0)

    def welch(members: np.ndarray) -> np.ndarray:
        chosen = members.astype(np.float32)
        sums, sums_of_squares = chosen @ values, chosen @ squares
        one, other = sums / ours, (total - sums) / theirs
        variance = (sums_of_squares / ours - one**2) / (ours - 1)
        variance += ((total_squares - sums_of_squares) / theirs - other**2) / (theirs - 1)
        return (one - other) / np.sqrt(np.maximum(variance, _LEAST_VARIANCE / len(first)))

    z = np.zeros(tested.shape, np.float32)
    z[tested] = welch(first[None])[0]
    null = [
        np.abs(welch(first[orders[start : start + _SHUFFLES_AT_ONCE]])).max(axis=1, initial=0)
        for orders in patient_shuffles(np.arange(len(first)), shuffles=shuffles, seed=seed)
        for start in range(0, len(orders), _SHUFFLES_AT_ONCE)
    ]
    return Contrast(images[first].mean(axis=0) - images[~first].mean(axis=0), z, np.concatenate(null))
