"""Whose disease does a model miss, as its training data grow more skewed?"""

from collections.abc import Mapping

import numpy as np

from cpath_race.audits.prevalence import Contrast
from cpath_race.audits.shift import Pool
from cpath_race.stats import metrics
from cpath_race.stats.bootstrap import Statistic
from cpath_race.stats.comparison import enough_draws, judge, tested
from cpath_race.stats.proportions import newcombe
from cpath_race.stats.results import Row


def underdiagnosis_rows(
    pool: Pool, contrast: Contrast, scores: Mapping[str, np.ndarray], threshold: float, seed: int = 0
) -> list[Row]:
    """The second group's share of missed disease less the first's, for each training ratio.

    ``scores`` holds probabilities of disease [ensembles, slides] under each ratio's name. The tested estimate
    is the mean over the ensembles; their median and quartiles show the luck of training.
    """
    rows: list[Row] = []
    gaps, first, second = [], pool.cells == 0, pool.cells == 2
    for trained, runs in scores.items():
        start: Row = {
            "condition": f"trained at {trained}",
            "train_ratio": trained,
            "class_name": contrast.classes[0],
        }
        start["patients"] = pool.count_patients(pool.diseased)
        missed = runs < threshold
        statistics = [_rate(missed.mean(axis=0), cell) for cell in (first, second)]
        rates = pool.estimate(statistics, enough_draws(len(scores)), seed)
        gaps.append(
            start
            | {"metric": "false_negative_gap", "group": contrast.groups[1]}
            | tested(rates[1] - rates[0])
        )
        rows.append(gaps[-1])
        for number, cell in enumerate((first, second)):
            own = {
                "metric": "false_negative_rate",
                "group": contrast.groups[number],
                "patients": pool.count_patients(cell),
            }
            rows.append(start | own | rates[number].columns())

        each = missed[:, second].mean(axis=1) - missed[:, first].mean(axis=1)
        rows.append(start | {"metric": "false_negative_gap_median"} | quartiles(each))
        rows.append(start | {"metric": "fn_fp_gap_median"} | quartiles(_literal_gap(pool, missed)))
        for repeat, (run, gap) in enumerate(zip(missed, each, strict=True), 1):
            rows.append(start | {"metric": "false_negative_gap_repeat", "repeat": repeat, "estimate": gap})
            if (
                pool.count_patients(pool.diseased) == pool.diseased.sum()
            ):  # Newcombe's needs independent slides
                low, high = newcombe(run[second].sum(), second.sum(), run[first].sum(), first.sum())
                rows[-1] |= {"low": float(low), "high": float(high)}
    judge(gaps)
    return rows


def quartiles(values: np.ndarray) -> Row:
    """The median of the values that are defined, with their quartiles. These are not a confidence interval."""
    defined = values[np.isfinite(values)]
    lower, median, upper = np.quantile(defined, [0.25, 0.5, 0.75]) if len(defined) else [np.nan] * 3
    return {"estimate": median, "lower_quartile": lower, "upper_quartile": upper}


def _rate(events: np.ndarray, rows: np.ndarray) -> Statistic:
    return lambda weights: metrics.ratio(weights[:, rows] @ events[rows], weights[:, rows].sum(axis=1))


def _literal_gap(pool: Pool, missed: np.ndarray) -> np.ndarray:
    """The difference in false negatives over false positives; undefined where a group has no false positive."""
    errors = [(missed if cell % 2 == 0 else ~missed)[:, pool.cells == cell].sum(axis=1) for cell in range(4)]
    return metrics.ratio(errors[2], errors[3]) - metrics.ratio(errors[0], errors[1])
