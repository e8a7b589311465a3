"""How well a label is read under each curation and encoder, and how much the curations differ."""

from collections.abc import Mapping, Sequence

import numpy as np

from cpath_race.stats import metrics
from cpath_race.stats.bootstrap import Estimate, estimate
from cpath_race.stats.comparison import DETECTED, enough_draws, judge, paired_aucs, tested
from cpath_race.stats.performance import MIN_PATIENTS, class_aucs, estimable, performance
from cpath_race.stats.predictions import Predictions
from cpath_race.stats.results import NOT_ESTIMABLE, Row

AVERAGE = "average"
Scored = Mapping[tuple[str, str], Predictions]
"""By condition and encoder."""


def readability(scored: Scored, seed: int = 0) -> list[Row]:
    """Performance rows, tested against chance: first the macro AUCs, then the classes of those that pass."""
    draws, rows, families = enough_draws(len(scored)), [], []
    for (condition, encoder), predictions in scored.items():
        start = {"condition": condition, "encoder": encoder}
        if not len(predictions):
            rows.append(
                start | {"metric": "auc", "class_name": "macro", "patients": 0, "verdict": NOT_ESTIMABLE}
            )
            continue
        own = [start | row for row in performance(predictions, draws, seed)]
        *classes, macro = (row for row in own if row["metric"] == "auc")
        if large := estimable(predictions):
            aucs = class_aucs(predictions, draws, seed)
            macro["p"] = aucs[large].mean().p(0.5)
            for k in large:
                classes[k]["p"] = aucs[k].p(0.5)
        families.append((macro, classes))
        rows += own + [start | row for row in _lone_class(predictions, seed)]
    judge([macro for macro, _ in families], above=0.5)
    for macro, classes in families:
        judge(classes, above=0.5, open=macro["verdict"] == DETECTED)
    return rows


def seed_rows(predictions: Predictions, scores: np.ndarray, seeds: Sequence[int]) -> list[Row]:
    """Each seed's own macro AUC, from its ``scores`` [seeds, slides, K]."""
    ones, large = np.ones((1, len(predictions))), estimable(predictions)
    return [
        {"metric": "seed_auc", "class_name": "macro", "seed": seed, "patients": predictions.count_patients()}
        | {"estimate": float(metrics.one_versus_rest(own, predictions.labels)(ones)[0, large].mean())}
        for seed, own in zip(seeds, scores, strict=True)
        if large
    ]


def compare(scored: Scored, pairs: Sequence[tuple[str, str]], readable: set[str], seed: int = 0) -> list[Row]:
    """Averages over the encoders, and each pair's difference in AUC, the first less the second.

    The macro differences of the average, or of a lone encoder, are tested where either side is ``readable``.
    """
    classes = sorted({name for predictions in scored.values() for name in predictions.classes})
    conditions, encoders = (list(dict.fromkeys(names)) for names in zip(*scored, strict=True))
    every = paired_aucs(list(scored.values()), classes, enough_draws(len(pairs)), seed)
    aucs = {names: every[number] for number, names in enumerate(scored)}
    large = {
        c: set.intersection(*({scored[c, e].classes[k] for k in estimable(scored[c, e])} for e in encoders))
        for c in conditions
    }

    def by_class(values: Estimate, names: set[str], condition: str) -> list[Row]:
        known, columns = scored[condition, encoders[0]], [classes.index(name) for name in sorted(names)]
        rows = [
            {"class_name": name, "patients": known.count_patients(known.labels == k)}
            | (values[classes.index(name)].columns() if name in names else {"verdict": NOT_ESTIMABLE})
            for k, name in enumerate(known.classes)
        ]
        macro = tested(values[columns].mean()) if columns else {"verdict": NOT_ESTIMABLE}
        return [*rows, {"class_name": "macro", "patients": known.count_patients()} | macro]

    rows: list[Row] = []
    for condition in conditions if len(encoders) > 1 else ():
        own = [number for number, names in enumerate(scored) if names[0] == condition]
        aucs[condition, AVERAGE] = every[own].mean()
        start = {"condition": condition, "encoder": AVERAGE, "metric": "auc"}
        rows += [
            start | row | {"p": np.nan}
            for row in by_class(aucs[condition, AVERAGE], large[condition], condition)
        ]
    primary = []
    for first, second in pairs:
        for encoder in [*encoders, AVERAGE] if len(encoders) > 1 else encoders:
            start = {"condition": first, "versus": second, "encoder": encoder, "metric": "auc_difference"}
            difference = aucs[first, encoder] - aucs[second, encoder]
            rows += [start | row for row in by_class(difference, large[first] & large[second], first)]
        if readable & {first, second}:
            primary.append(rows[-1])
    judge(primary)
    return rows


def _lone_class(predictions: Predictions, seed: int) -> list[Row]:
    """Where every slide is of one class there is no AUC, but the share given that class is still a result."""
    if len(set(predictions.labels)) > 1 or predictions.count_patients() < MIN_PATIENTS:
        return []
    right = predictions.scores.argmax(axis=1) == predictions.labels
    share = estimate(lambda weights: weights @ right / weights.sum(axis=1), predictions.patients, seed=seed)
    start = {"metric": "recall", "class_name": predictions.classes[predictions.labels[0]]}
    return [start | {"patients": predictions.count_patients()} | share.columns()]
