"""Paired comparison of models, also where they were scored on overlapping sets of slides."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cpath_race.stats import metrics
from cpath_race.stats.bootstrap import DRAWS, Estimate, estimate
from cpath_race.stats.multiplicity import holm
from cpath_race.stats.predictions import Predictions
from cpath_race.stats.results import NOT_ESTIMABLE, Row

LEVEL = 0.05
DETECTED, INCONCLUSIVE = "detected", "inconclusive"


def enough_draws(tests: int) -> int:
    """So many that the smallest p is a fifth of what Holm's correction asks of ``tests`` tests."""
    return max(DRAWS, round(10 * tests / LEVEL))


def paired_aucs(
    models: Sequence[Predictions], classes: Sequence[str], draws: int = DRAWS, seed: int = 0
) -> Estimate:
    """One-versus-rest AUCs [models, classes], NaN for a class that a model lacks.

    Patients are drawn once from all the models' slides, and each model is measured on those that it has.
    """
    slides = [
        pd.DataFrame({"patient": m.patients, "label": np.array(m.classes)[m.labels]}, m.slides)
        for m in models
    ]
    union = pd.concat(slides).groupby(level=0).first()
    rows = [union.index.get_indexer(model.slides) for model in models]
    aucs = [metrics.one_versus_rest(model.scores, model.labels) for model in models]

    def statistic(weights: np.ndarray) -> np.ndarray:
        values = np.full((len(weights), len(models), len(classes)), np.nan)
        for number, model in enumerate(models):
            values[:, number, [classes.index(name) for name in model.classes]] = aucs[number](
                weights[:, rows[number]]
            )
        return values

    return estimate(statistic, union["patient"].to_numpy(), union["label"].to_numpy(), draws, seed)


def judge(rows: Sequence[Row], above: float | None = None, open: bool = True) -> None:
    """Give a family of rows with ``p`` their ``p_adjusted`` (Holm) and ``verdict``.

    With ``above``, only an estimate beyond it is a detection. A family that is not ``open`` follows a test
    that found nothing, and detects nothing itself.
    """
    for row, adjusted in zip(rows, holm([row.get("p", np.nan) for row in rows]), strict=True):
        if np.isnan(adjusted):
            row["verdict"] = NOT_ESTIMABLE
        else:
            found = open and adjusted < LEVEL and (above is None or row["estimate"] > above)
            row |= {"p_adjusted": float(adjusted), "verdict": DETECTED if found else INCONCLUSIVE}


def tested(value: Estimate, null: float = 0.0) -> Row:
    """An estimate's columns, with its two-sided p."""
    return value.columns() | {"p": value.p(null)} if np.isfinite(value.value) else {"verdict": NOT_ESTIMABLE}
