"""Do groups differ anywhere in their registered images? No model has a part in the answer."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from cpath_race.errors import counted
from cpath_race.explain.atlas.contrasts import Contrast, contrast
from cpath_race.stats.comparison import DETECTED, INCONCLUSIVE, LEVEL
from cpath_race.stats.performance import ENOUGH_PATIENTS
from cpath_race.stats.results import NOT_ESTIMABLE, Row

Contrasts = Mapping[tuple[str, str], Contrast]


def compare_groups(
    images: np.ndarray, groups: np.ndarray, names: Sequence[str], tested: np.ndarray, shuffles: int, seed: int
) -> Contrasts:
    """Every pair of the groups that have enough patients."""
    large = [name for name in names if np.sum(groups == name) >= ENOUGH_PATIENTS]
    found = {}
    for pair in combinations(large, 2):
        own = np.isin(groups, pair)
        found[pair] = contrast(images[own], groups[own] == pair[0], tested, shuffles, seed)
    return found


def contrast_rows(
    contrasts: Contrasts, groups: np.ndarray, names: Sequence[str], fixed: float | None = None
) -> list[Row]:
    """Pairs share the level equally, so a verdict is ``detected`` just when a pixel is past the threshold.

    A ``fixed`` threshold changes the area that is marked, and never the verdict.
    """
    rows = []
    for pair in combinations(names, 2):
        start = {"group": pair[0], "reference": pair[1], "patients": int(np.isin(groups, pair).sum())}
        if (found := contrasts.get(pair)) is None:
            fewest = min(int(np.sum(groups == name)) for name in pair)
            note = f"too small to estimate: a group has {counted(fewest, 'registered patient')}"
            rows.append(start | {"metric": "peak_z", "verdict": NOT_ESTIMABLE, "note": note})
            continue
        adjusted = min(found.p * len(contrasts), 1)
        threshold = fixed or found.threshold(LEVEL / len(contrasts))
        y, x = (np.argwhere(np.abs(found.z) == found.peak)[0] + 0.5) / found.z.shape
        test = {
            "p": found.p,
            "p_adjusted": adjusted,
            "verdict": DETECTED if adjusted < LEVEL else INCONCLUSIVE,
        }
        rows += [
            start | {"metric": "peak_z", "estimate": found.peak, "x_share": x, "y_share": y} | test,
            start | {"metric": "threshold", "estimate": threshold},
            start | {"metric": "area_brighter", "estimate": np.mean(found.z > threshold)},
            start | {"metric": "area_darker", "estimate": np.mean(found.z < -threshold)},
        ]
    return rows
