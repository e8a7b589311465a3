"""Where the signal is: attention inside a region against outside it, and AUC without it or with it alone."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import t

from cpath_race.errors import counted
from cpath_race.stats import metrics
from cpath_race.stats.bootstrap import Estimate, estimate
from cpath_race.stats.comparison import tested
from cpath_race.stats.performance import MIN_PATIENTS, estimable
from cpath_race.stats.predictions import Predictions
from cpath_race.stats.results import NOT_ESTIMABLE, Row

ARMS = (
    ("auc_removed", "auc_removed_at_random", "removal_cost", -1),
    ("auc_alone", "auc_alone_at_random", "alone_gain", 1),
)
"""The metrics of the region, of its controls and of their difference, with the sign that makes signal positive."""


def attention_rows(
    medians: pd.DataFrame, regions: Sequence[str], groups: Sequence[str], seed: int
) -> list[Row]:
    """``medians`` has a row for a slide and ``phenotype``: ``patient``, ``group``, ``inside`` and ``outside``."""
    by_patient = medians.groupby(["phenotype", "group", "patient"])[["inside", "outside"]].mean()
    parts = dict(iter(by_patient.groupby(["phenotype", "group"])))
    rows = []
    for region in regions:
        for group in groups:
            own = parts.get((region, group), by_patient[:0])
            start = {"phenotype": region, "group": group, "class_name": group, "patients": len(own)}
            if len(own) < MIN_PATIENTS:
                note = f"too small to estimate: {counted(len(own), 'held-out patient')} with enough of the region"
                rows.append(
                    start | {"metric": "attention_difference", "verdict": NOT_ESTIMABLE, "note": note}
                )
                continue
            values = own.to_numpy(float)
            means = estimate(metrics.means(values), np.arange(len(own)), seed=seed)
            gaps = values[:, 0] - values[:, 1]
            statistic = gaps.mean() / max(gaps.std(ddof=1) / np.sqrt(len(gaps)), 1e-12)
            test = (means[0] - means[1]).columns() | {"p": float(t.sf(statistic, len(gaps) - 1))}
            rows.append(start | {"metric": "attention_inside"} | means[0].columns())
            rows.append(start | {"metric": "attention_outside"} | means[1].columns())
            rows.append(start | {"metric": "attention_difference"} | test)
    return rows


def ablation_rows(
    whole: Predictions, ablated: np.ndarray, shares: np.ndarray, regions: Sequence[str], draws: int, seed: int
) -> list[Row]:
    """``ablated`` is [slides, regions, 2, 1 + controls, K], and ``shares`` each region's part of each slide.

    Every arm has the same slides and the same draws of patients. Regions come in the order of their cost.
    """
    large = estimable(whole)
    if not large:
        note = f"too small to estimate: {counted(whole.count_patients(), 'held-out patient')}"
        return [{"metric": "removal_cost", "class_name": "macro", "verdict": NOT_ESTIMABLE, "note": note}]

    def aucs(arms: np.ndarray) -> Estimate:
        """Each class's AUC, averaged over [arms, slides, K]."""
        each = [metrics.one_versus_rest(scores, whole.labels) for scores in arms]
        return estimate(
            lambda weights: np.mean([auc(weights) for auc in each], axis=0),
            whole.patients,
            whole.labels,
            draws,
            seed,
        )

    def by_class(metric: str, value: Estimate, test: bool = False) -> list[Row]:
        parts = [(whole.classes[k], value[k], whole.count_patients(whole.labels == k)) for k in large]
        return [
            {"metric": metric, "class_name": name, "patients": patients}
            | (tested(one) if test else one.columns())
            for name, one, patients in [("macro", value[large].mean(), whole.count_patients()), *parts]
        ]

    found = []
    for number, region in enumerate(regions):
        rows = []
        for side, (own, control, difference, sign) in enumerate(ARMS):
            arms = ablated[:, number, side].swapaxes(0, 1)
            real, chance = aucs(arms[:1]), aucs(arms[1:])
            gap = real - chance if sign > 0 else chance - real
            rows += [*by_class(difference, gap, test=True), *by_class(own, real), *by_class(control, chance)]
        start = {
            "phenotype": region,
            "tile_share": shares[:, number].mean(),
            "slides": int(np.sum(shares[:, number] > 0)),
        }
        found.append([start | row for row in rows])
    found.sort(key=lambda rows: -rows[0]["estimate"])
    ranked = [row | {"rank": rank} for rank, rows in enumerate(found, 1) for row in rows]
    return by_class("auc", aucs(whole.scores[None])) + ranked
