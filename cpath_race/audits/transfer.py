"""Does a network that learnt one task hold what another needs? Freeze it, and fit a new last layer."""

from collections.abc import Mapping

import numpy as np

from cpath_race.audits.shift import Pool
from cpath_race.stats import metrics
from cpath_race.stats.comparison import enough_draws, judge, tested
from cpath_race.stats.results import Row

DIRECT, TRANSFERRED, UNTUNED = "trained for it", "transferred", "untuned encoder"


def new_head(taught: np.ndarray, positive: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """Probabilities for the ``scored`` vectors, from a linear layer that is fitted to the ``taught`` ones."""
    from sklearn.linear_model import LogisticRegression

    centre, spread = taught.mean(axis=0), taught.std(axis=0)
    scale = np.maximum(spread, 0.1 * spread.mean() + 1e-8)  # a unit that is nearly dead must not be blown up
    head = LogisticRegression(C=0.1, class_weight="balanced", max_iter=1000).fit(
        (taught - centre) / scale, positive
    )
    return head.predict_proba((scored - centre) / scale)[:, 1]


def transfer_rows(
    pool: Pool, positive: np.ndarray, scores: Mapping[str, np.ndarray], seed: int = 0
) -> list[Row]:
    """For one task: each route's AUC on balanced data, and the transferred one's paired difference from the others."""
    statistics = [pool.at_ratio(metrics.auc(own, positive), 1) for own in scores.values()]
    every = pool.estimate(statistics, enough_draws(2 * len(scores)), seed)
    aucs, start = (
        {route: every[number] for number, route in enumerate(scores)},
        {"patients": pool.count_patients()},
    )
    rows = [start | {"metric": "auc", "condition": route} | tested(auc, 0.5) for route, auc in aucs.items()]
    judge(rows, above=0.5)
    differences = [
        start
        | {"metric": "auc_difference", "condition": TRANSFERRED, "versus": route}
        | tested(aucs[TRANSFERRED] - auc)
        for route, auc in aucs.items()
        if route != TRANSFERRED
    ]
    judge(differences)
    return rows + differences
