"""The conditional AUC, which compares rows only with others of their stratum."""

import numpy as np

from cpath_race.stats.bootstrap import Statistic
from cpath_race.stats.metrics import ratio


def conditional_auc(scores: np.ndarray, member: np.ndarray, strata: np.ndarray) -> Statistic:
    """The chance that a member outscores another row of its stratum, with ties as a half."""
    start = strata.astype(np.int64) * len(scores)
    keys = start + np.unique(scores, return_inverse=True)[1]
    members, others = np.flatnonzero(member), np.flatnonzero(~member)
    others = others[np.argsort(keys[others], kind="stable")]
    first, under, up_to, last = (
        np.searchsorted(keys[others], edge[members]) for edge in (start, keys, keys + 1, start + len(scores))
    )

    def statistic(weights: np.ndarray) -> np.ndarray:
        running = np.zeros((len(weights), len(others) + 1))
        np.cumsum(weights.take(others, 1), axis=1, out=running[:, 1:])
        ours, before = weights.take(members, 1), running.take(first, 1)
        wins = np.einsum("ij,ij->i", ours, (running.take(under, 1) + running.take(up_to, 1)) / 2 - before)
        return ratio(wins, np.einsum("ij,ij->i", ours, running.take(last, 1) - before))

    return statistic
