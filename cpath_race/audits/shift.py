"""Does a model that learnt at one prevalence ratio hold at another?"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cpath_race.audits.prevalence import cell_shares
from cpath_race.stats import metrics
from cpath_race.stats.bootstrap import Estimate, Statistic, estimate
from cpath_race.stats.comparison import enough_draws, judge, tested
from cpath_race.stats.results import Row


@dataclass(frozen=True, eq=False)
class Pool:
    """Held-out slides: each one's patient, and its cell of group and disease."""

    patients: np.ndarray
    cells: np.ndarray

    @property
    def diseased(self) -> np.ndarray:
        return self.cells % 2 == 0

    def count_patients(self, rows: np.ndarray | slice = slice(None)) -> int:
        return len(set(self.patients[rows]))

    def at_ratio(self, statistic: Statistic, ratio: float) -> Statistic:
        """The statistic with the cells weighted to a prevalence ratio, so that no patient is wasted."""
        members = np.eye(4)[self.cells]

        def weighted(weights: np.ndarray) -> np.ndarray:
            scale = np.nan_to_num(metrics.ratio(cell_shares(ratio), weights @ members))
            return statistic(weights * scale[:, self.cells])

        return weighted

    def estimate(self, statistics: list[Statistic], draws: int, seed: int) -> Estimate:
        """Each statistic, on the same draws of patients within cells."""
        return estimate(metrics.together(statistics), self.patients, self.cells, draws, seed)


def shift_rows(
    pool: Pool, scores: Mapping[str, np.ndarray], ratios: Mapping[str, float], seed: int = 0
) -> list[Row]:
    """The matrix of AUCs, and what each model loses on balanced data and where the association is reversed.

    ``scores`` holds each model's probabilities of disease under the name of its training ratio, and ``ratios``
    gives every name's prevalence ratio. A balanced model's loss is measured from the most skewed test.
    """
    pairs = [(trained, name) for trained in scores for name in ratios]
    statistics = [
        pool.at_ratio(metrics.auc(scores[trained], pool.diseased), ratios[name]) for trained, name in pairs
    ]
    every = pool.estimate(statistics, enough_draws(3 * len(scores)), seed)
    aucs = {pair: every[number] for number, pair in enumerate(pairs)}

    def row(trained: str, metric: str, test: str, **more: str) -> Row:
        start = {
            "condition": f"trained at {trained}",
            "train_ratio": trained,
            "test_ratio": test,
            "metric": metric,
        }
        return start | more | {"patients": pool.count_patients(cell_shares(ratios[test])[pool.cells] > 0)}

    skew = {name: cell_shares(ratio)[0] - 0.5 for name, ratio in ratios.items()}
    balanced, extreme = (
        min(skew, key=lambda name: abs(skew[name])),
        max(skew, key=lambda name: abs(skew[name])),
    )
    changes = []
    for trained in scores:
        home = extreme if trained == balanced else trained
        mirrored = [name for name in ratios if trained != balanced and np.isclose(skew[name], -skew[trained])]
        for test in [balanced, *mirrored] if home != balanced else ():
            drop = aucs[trained, home] - aucs[trained, test]
            changes.append(row(trained, "auc_drop", test, versus=home) | tested(drop))
        if trained != balanced and balanced in scores:
            cost = aucs[balanced, balanced] - aucs[trained, balanced]
            changes.append(row(trained, "auc_cost", balanced, versus=balanced) | tested(cost))
    judge(changes, above=0)
    return [row(trained, "auc", test) | aucs[trained, test].columns() for trained, test in pairs] + changes
