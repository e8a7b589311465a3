"""How well scores tell classes apart, as rows of the results table."""

import numpy as np

from cpath_race.errors import counted
from cpath_race.stats import metrics
from cpath_race.stats.bootstrap import DRAWS, Estimate, estimate
from cpath_race.stats.intervals import never_certain
from cpath_race.stats.predictions import Predictions
from cpath_race.stats.results import NOT_ESTIMABLE, Row

MIN_PATIENTS = 3
"""With fewer held-out patients in a class, or outside it, the class is not estimated."""
ENOUGH_PATIENTS = 10
"""Below this a bootstrap interval is too narrow, and is marked."""


def estimable(predictions: Predictions) -> list[int]:
    """The classes that have enough patients."""
    return [k for k in range(len(predictions.classes)) if _fewest(predictions, k) >= MIN_PATIENTS]


def class_aucs(predictions: Predictions, draws: int = DRAWS, seed: int = 0) -> Estimate:
    """One-versus-rest AUCs [K]. Two models' scores for the same rows share their draws."""
    statistic = metrics.one_versus_rest(predictions.scores, predictions.labels)
    return estimate(statistic, predictions.patients, predictions.labels, draws, seed)


def performance(predictions: Predictions, draws: int = DRAWS, seed: int = 0) -> list[Row]:
    """AUC for each class and their mean, balanced accuracy, and the confusion matrix."""
    classes, labels = predictions.classes, predictions.labels
    predicted, large = predictions.scores.argmax(axis=1), estimable(predictions)
    aucs = class_aucs(predictions, draws, seed)
    shares = estimate(
        metrics.confusion(labels, predicted, len(classes)), predictions.patients, labels, draws, seed
    )
    patients = [predictions.count_patients(labels == k) for k in range(len(classes))]
    sides = [_fewest(predictions, k) for k in range(len(classes))]

    def row(k: int, value: Estimate) -> Row:
        start = {"class_name": classes[k], "patients": patients[k]}
        fewest = sides[k]
        side = (
            f"{counted(fewest, 'held-out patient')} {'in' if fewest == patients[k] else 'outside'} the class"
        )
        if k not in large:
            return start | {"verdict": NOT_ESTIMABLE, "note": f"too small to estimate: {side}"}
        caution = {"note": f"only {side}: the interval is too narrow"} if fewest < ENOUGH_PATIENTS else {}
        return start | value.columns() | caution

    def mean(values: Estimate) -> Row:
        start = {"class_name": "macro", "patients": predictions.count_patients()}
        return start | (values.mean().columns() if large else {"verdict": NOT_ESTIMABLE})

    return [
        *({"metric": "auc"} | never_certain(row(k, aucs[k]), sides[k]) for k in range(len(classes))),
        {"metric": "auc"} | never_certain(mean(aucs[large]), min((sides[k] for k in large), default=0)),
        {"metric": "balanced_accuracy"} | mean(shares[large, large]),
        *(
            {
                "metric": "confusion",
                "predicted": classes[j],
                "slides": int(np.sum((labels == k) & (predicted == j))),
            }
            | row(k, shares[k, j])
            for k, j in np.ndindex(len(classes), len(classes))
        ),
    ]


def _fewest(predictions: Predictions, label: int) -> int:
    inside = predictions.labels == label
    return min(predictions.count_patients(inside), predictions.count_patients(~inside))
