"""Whether two pipelines call the same images positive."""

from itertools import combinations

import numpy as np
import pandas as pd

from cpath_race.stats.bootstrap import Statistic, estimate
from cpath_race.stats.metrics import means, ratio
from cpath_race.stats.results import Row

METRICS = "jaccard", "chance_jaccard", "kappa"


def overlap(first: np.ndarray, second: np.ndarray) -> Statistic:
    """``METRICS`` of two sets of calls. Chance is two callers who are unrelated, and say yes as often as these."""
    rates = means(np.column_stack([first, second, first & second]))

    def statistic(weights: np.ndarray) -> np.ndarray:
        one, other, both = rates(weights).T
        total, chance = one + other, one * other
        kappa = ratio(2 * (both - chance), total - 2 * chance)
        return np.column_stack([ratio(both, total - both), ratio(chance, total - chance), kappa])

    return statistic


def agreement_rows(calls: pd.DataFrame, patients: pd.Series, seed: int) -> list[Row]:
    """``calls`` has a column of booleans for each pipeline, and a row for each image that they all scored."""
    rows = []
    for first, second in combinations(calls, 2):
        statistic = overlap(calls[first].to_numpy(bool), calls[second].to_numpy(bool))
        values = estimate(statistic, patients.to_numpy(), seed=seed)
        start = {"condition": first, "versus": second, "patients": patients.nunique()}
        rows += [start | {"metric": name} | values[number].columns() for number, name in enumerate(METRICS)]
    return rows
