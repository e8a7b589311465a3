"""How far apart a model's predictions put clusters of like images, and which concepts follow that order."""

import numpy as np
import pandas as pd
from scipy.stats import pearsonr

from cpath_race.explain.clusters import Ranking
from cpath_race.stats.bootstrap import estimate
from cpath_race.stats.comparison import DETECTED, judge
from cpath_race.stats.intervals import Effort, fewer_side, widened
from cpath_race.stats.metrics import auc
from cpath_race.stats.performance import MIN_PATIENTS
from cpath_race.stats.results import Row

_FEWEST_CLUSTERS = 4


def auc_row(images: pd.DataFrame, effort: Effort) -> Row:
    """``images`` has ``patient``, ``score`` and whether each truly is ``of_class``."""
    patients, positive = pd.factorize(images["patient"], sort=True)[0], images["of_class"].to_numpy()
    start = {"metric": "auc", "patients": images["patient"].nunique()}
    if (fewer := fewer_side(positive, patients)) < MIN_PATIENTS:
        return start
    statistic, draws = auc(images["score"].to_numpy(), positive), effort.draws_for(len(images))
    return start | widened(estimate(statistic, patients, positive, draws, effort.seed), fewer)


def contrast_rows(ranking: Ranking, concepts: pd.DataFrame, readable: bool, effort: Effort) -> list[Row]:
    """``concepts`` says whether each image shows each concept.

    Even a model that has learnt nothing calls like images alike, so a spread counts only where it is ``readable``.
    """
    images, order = ranking.images, ranking.clusters.index
    spread = {"metric": "spread", "estimate": ranking.spread, "p": ranking.p(effort.shuffles, effort.seed)}
    judge([spread], allowed=lambda _: readable)
    rows, trends = [spread | {"patients": images["patient"].nunique()}], []
    shares = concepts.groupby(images["cluster"]).mean().reindex(order)
    for number, own in images.groupby("cluster"):
        if number in order:
            start = {"cluster": number, "patients": own["patient"].nunique(), "slides": len(own)}
            rows.append(start | {"metric": "predicted_share", "estimate": own["called"].mean()})
            rows.append(start | {"metric": "true_share", "estimate": own["of_class"].mean()})
            rows += [
                start | {"metric": "concept_share", "concept": name, "estimate": shares[name][number]}
                for name in concepts
            ]
    for name in concepts:
        trends.append({"metric": "concept_correlation", "concept": name})
        if len(order) >= _FEWEST_CLUSTERS and np.ptp(shares[name]) and ranking.spread:
            found = pearsonr(shares[name], ranking.clusters["called"])
            low, high = found.confidence_interval()
            trends[-1] |= {"estimate": found.statistic, "low": low, "high": high, "p": found.pvalue}
    judge(trends, allowed=lambda _: spread["verdict"] == DETECTED)
    return rows + trends
