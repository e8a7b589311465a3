"""How much of an occlusion map lies in a marked region, and whether what lies there follows the true class."""

import numpy as np
import pandas as pd

from cpath_race.stats import metrics
from cpath_race.stats.bootstrap import estimate
from cpath_race.stats.comparison import judge
from cpath_race.stats.intervals import Effort, fewer_side, patient_auc
from cpath_race.stats.performance import MIN_PATIENTS
from cpath_race.stats.results import Row

HIGHLIGHTED = 2.0
"""A region is highlighted in a map if it holds this many times its share."""


def region_values(values: np.ndarray, region: np.ndarray, field: np.ndarray) -> dict[str, float]:
    """Of one signed map. ``region`` covers each pixel by a share, and only pixels in ``field`` count."""
    values, inside = values[field].astype(float), region[field]
    if not 0 < inside.mean() < 1 or not values.any():
        return {}
    share = abs(values) @ inside / abs(values).sum()
    excess = np.average(values, weights=inside) - np.average(values, weights=1 - inside)
    return {
        "map_share": share,
        "area_share": inside.mean(),
        "enrichment": share / inside.mean(),
        "excess": excess,
    }


def region_rows(table: pd.DataFrame, seed: int) -> list[Row]:
    """From ``region_values`` for each ``region``, ``window`` and image. Each image is another patient's.

    Any network reacts where an image has contrast, so a region's share shows nothing about the class. What is
    tested is whether its excess of signed evidence is higher in patients who truly are ``positive``.
    """
    from scipy.stats import mannwhitneyu

    rows, tests = [], []
    for (region, window), part in table.groupby(["region", "window"]):
        start, patients = {"region": region, "window": window, "patients": len(part)}, np.arange(len(part))
        columns = part[["map_share", "area_share", "enrichment"]].assign(
            highlighted=part["enrichment"] >= HIGHLIGHTED
        )
        means = estimate(metrics.means(columns.to_numpy(float)), patients, seed=seed)
        rows += [start | {"metric": name} | means[number].columns() for number, name in enumerate(columns)]
        excess, positive = part["excess"].to_numpy(), part["positive"].to_numpy(bool)
        tests.append(start | {"metric": "evidence_auc", "estimate": np.nan})
        if fewer_side(positive, patients) >= MIN_PATIENTS:
            tests[-1] |= patient_auc(excess, positive, patients, Effort(seed=seed)).columns()
            tests[-1]["p"] = float(mannwhitneyu(excess[positive], excess[~positive]).pvalue)
    judge(tests, above=0.5)
    return tests + rows
