"""The mean of registered images, and how to tell that a registration failed."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from cpath_race.explain.atlas.warps import Warp

_LEAST_COVERED = 0.5
_POOR, _GOOD = 0.5, 0.9
"""Correlations that always fail, and that never do: a good fit that stands out may be the very difference sought."""
_OUTLYING = 4
"""Robust standard deviations below the median correlation, on Fisher's scale."""
_SMALLEST_SPREAD = 0.15
"""A few images can agree closely by chance."""


def mean_in_atlas(registered: Iterable[tuple[np.ndarray, Warp]]) -> np.ndarray:
    """Each pixel's mean over the images that show it. Where none does, their repeated edges stand in."""
    total: np.ndarray | int = 0
    weight: np.ndarray | int = 0
    for image, warp in registered:
        shown = np.where(warp.covered(), 1, 1e-3)
        total, weight = total + shown * warp.to_atlas(image), weight + shown
    return np.divide(total, weight).astype(np.float32)


def recentred(template: np.ndarray, warps: Iterable[Warp]) -> np.ndarray:
    """Undo the mean warp. Otherwise the template drifts in size and pose from round to round."""
    total, count = np.zeros((2, *template.shape), np.float32), 0
    for warp in warps:
        total, count = total + warp.inverse, count + 1
    return Warp(total / count, -total / count).to_atlas(template)


def measure_fit(image: np.ndarray, warp: Warp, template: np.ndarray) -> dict[str, float]:
    shown = warp.covered()
    ours, theirs = warp.to_atlas(image)[shown], template[shown]
    varied = shown.any() and ours.std() > 0 and theirs.std() > 0
    return {
        "correlation": float(np.corrcoef(ours, theirs)[0, 1]) if varied else 0.0,
        "covered": float(shown.mean()),
        "least_jacobian": float(warp.jacobian().min()),
    }


def find_failures(fits: Mapping[str, dict[str, float]]) -> dict[str, str]:
    """Why each failed registration did. No patient's group has a say."""
    table = pd.DataFrame(fits.values(), list(fits), ["correlation", "covered", "least_jacobian"], float)
    fisher = np.arctanh(table["correlation"].clip(-0.999, 0.999))
    spread = max(1.4826 * (fisher - fisher.median()).abs().median(), _SMALLEST_SPREAD)
    least = np.tanh(fisher.median() - _OUTLYING * spread).clip(_POOR, _GOOD)
    failed = {}
    for id, (correlation, covered, jacobian) in table.iterrows():
        if jacobian <= 0:
            failed[str(id)] = "The registration folds the image over itself."
        elif covered < _LEAST_COVERED:
            failed[str(id)] = f"Once registered, it covers only {covered:.0%} of the atlas."
        elif correlation < least:
            failed[str(id)] = (
                f"Once registered, its correlation with the atlas is {correlation:.2f}, below {least:.2f}. "
                "It may be another view, turned or inverted."
            )
    return failed


def sharpness(image: np.ndarray) -> float:
    """The root mean square of the gradient, leaving out a border in which edges of the detector would count."""
    margin = len(image) // 8
    return float(np.sqrt(np.mean(np.square(np.gradient(image[margin:-margin, margin:-margin])))))
