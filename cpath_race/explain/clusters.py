"""Group images that look alike, and rank the groups by what a model calls them."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cpath_race.explain.embedding import Projection
from cpath_race.stats.permutation import SHUFFLES, patient_shuffles, permutation_p


def cluster(features: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each row's cluster, from 1, by k-means on unwhitened principal components."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    points = Projection.fit(features, seed)(features)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # repeated images leave a cluster empty
        return KMeans(min(count, len(points)), n_init=10, random_state=seed).fit_predict(points) + 1


@dataclass(frozen=True, eq=False)
class Ranking:
    images: pd.DataFrame
    """``patient``, ``cluster``, whether the image is ``called`` the class, and its ``score`` for it."""
    clusters: pd.DataFrame
    """Those that are large enough, the least often ``called`` the class first, with their ``size``."""

    @classmethod
    def of(cls, images: pd.DataFrame, min_size: int) -> "Ranking":
        clusters = images.groupby("cluster").agg(
            called=("called", "mean"), score=("score", "mean"), size=("called", "size")
        )
        return cls(images, clusters[clusters["size"] >= min_size].sort_values(["called", "score"]))

    @property
    def extremes(self) -> dict[str, int]:
        return {"least": self.clusters.index[0], "most": self.clusters.index[-1]}

    @property
    def spread(self) -> float:
        return float(np.ptp(self.clusters["called"]))

    def p(self, shuffles: int = SHUFFLES, seed: int = 0) -> float:
        """Some cluster is always the extreme one. This asks how often shuffled predictions spread as far.

        A patient's predictions move together, to a patient who has as many images.
        """
        images = self.images.sort_values("patient", kind="stable")
        own, called = images.groupby("patient")["called"], images["called"].to_numpy(np.float32)
        inside = images["cluster"].to_numpy()[:, None] == self.clusters.index.to_numpy()
        means, offset = (inside / inside.sum(axis=0)), own.cumcount().to_numpy()
        shuffled = patient_shuffles(
            images["patient"].to_numpy(), own.transform("size").to_numpy(), shuffles, seed
        )
        null = [np.ptp(called[first + offset] @ means, axis=1) for first in shuffled]
        return permutation_p(self.spread, np.concatenate(null))
