"""Paired comparison of models, also where they were scored on overlapping sets of slides."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from cpath_race.stats import metrics
from cpath_race.stats.bootstrap import DRAWS, Estimate, Statistic, estimate
from cpath_race.stats.multiplicity import holm
from cpath_race.stats.predictions import Predictions
from cpath_race.stats.results import NOT_ESTIMABLE, Row

LEVEL = 0.05
DETECTED, INCONCLUSIVE = "detected", "inconclusive"


def enough_draws(tests: int) -> int:
    """So many that the smallest p is a fifth of what Holm's correction asks of ``tests`` tests."""
    return max(DRAWS, round(10 * tests / LEVEL))


def paired_aucs(
    models: Sequence[Predictions], draws: int = DRAWS, seed: int = 0
) -> tuple[Estimate, list[str]]:
    """One-versus-rest AUCs [models, classes] of the classes that all the models' slides have, and those classes.

    Patients are drawn once from all the slides, and each model is measured on those that it has. "The rest"
    is weighted to one mix of classes, since shrinking one class would otherwise move every other's AUC.
    """
    names = [np.array(model.classes, object)[model.labels] for model in models]
    classes = sorted(set.intersection(*map(set, names)))
    slides = [
        pd.DataFrame({"patient": m.patients, "label": own}, m.slides)
        for m, own in zip(models, names, strict=True)
    ]
    union = pd.concat(slides).groupby(level=0).first()
    mix = union["label"].value_counts()[classes]

    def measure(model: Predictions, own: pd.Series) -> Statistic:
        rows, factor = (
            union.index.get_indexer(own.index),
            own.map(mix / own.value_counts()).fillna(0).to_numpy(float),
        )
        aucs, columns = (
            metrics.one_versus_rest(model.scores, model.labels),
            [*map(model.classes.index, classes)],
        )
        return lambda weights: aucs(weights[:, rows] * factor)[:, columns]

    measures = [measure(model, own["label"]) for model, own in zip(models, slides, strict=True)]
    patients, labels = union["patient"].to_numpy(), union["label"].to_numpy()
    return estimate(
        lambda weights: np.stack([one(weights) for one in measures], 1), patients, labels, draws, seed
    ), classes


def judge(
    rows: Sequence[Row], above: float | None = None, allowed: Callable[[Row], bool] = lambda _: True
) -> None:
    """Give a family of rows with ``p`` their ``p_adjusted`` (Holm) and ``verdict``.

    With ``above``, only an estimate beyond it is a detection. A row is not ``allowed`` to be one where it
    follows on from a test that found nothing.
    """
    for row, adjusted in zip(rows, holm([row.get("p", np.nan) for row in rows]), strict=True):
        if np.isnan(adjusted):
            row["verdict"] = NOT_ESTIMABLE
        else:
            found = allowed(row) and adjusted < LEVEL and (above is None or row["estimate"] > above)
            row |= {"p_adjusted": float(adjusted), "verdict": DETECTED if found else INCONCLUSIVE}


def tested(value: Estimate, null: float = 0.0) -> Row:
    """An estimate's columns, with its two-sided p."""
    return value.columns() | {"p": value.p(null)} if np.isfinite(value.value) else {"verdict": NOT_ESTIMABLE}
