"""How far apart do groups, and diseased and healthy, lie in what a network has learnt?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from cpath_race.audits.shift import Pool
from cpath_race.audits.underdiagnosis import quartiles
from cpath_race.stats.permutation import patient_shuffles, permutation_p
from cpath_race.stats.results import Row

_MOST_TESTED = 40  # patients a cell: the cost of one distance is cubic in them


@dataclass(frozen=True, eq=False)
class Projection:
    """As many patients of each cell, on their first two principal components."""

    points: np.ndarray
    cells: np.ndarray
    explained: np.ndarray

    @property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """Who is in the first group, and who is diseased."""
        return self.cells < 2, self.cells % 2 == 0

    @property
    def radius(self) -> float:
        return float(np.sqrt(np.mean(np.sum(self.points**2, axis=1)))) or 1.0

    def distance(self, side: np.ndarray) -> float:
        return wasserstein(self.points[side], self.points[~side])


def wasserstein(first: np.ndarray, second: np.ndarray) -> float:
    """The exact W₁ between two clouds of equal size: the mean length of their shortest pairing."""
    costs = cdist(first, second)
    return float(costs[linear_sum_assignment(costs)].mean())


def separation(
    pool: Pool, vectors: np.ndarray, per_cell: int, draws: int, seed: int = 0
) -> tuple[tuple[list[Row], list[Row]], Projection]:
    """Rows on the distance between the groups and on that between the classes, and a typical draw.

    One side is always shuffled within the other, so that neither effect can pass for the other.
    """
    cells = _patients_by_cell(pool, vectors)
    random = np.random.default_rng(seed)
    drawn = [_project(cells, per_cell, random) for _ in range(draws)]
    distances = np.array([[one.distance(side) for side in one.sides] for one in drawn])
    radii = np.array([one.radius for one in drawn])
    whole = _project(cells, min(_MOST_TESTED, *map(len, cells)), random)

    def rows(which: int) -> list[Row]:
        small, large = _shuffled(drawn[0], which, draws, seed), _shuffled(whole, which, 999, seed)
        null = np.array([one.distance(side) for one, side in zip(drawn, small, strict=True)])
        observed = whole.distance(whole.sides[which])
        p = permutation_p(observed, np.array([whole.distance(side) for side in large]))
        start = {"patients": sum(map(len, cells))}
        return [
            start | {"metric": "wasserstein"} | quartiles(distances[:, which]),
            start | {"metric": "wasserstein_relative"} | quartiles(distances[:, which] / radii),
            start | {"metric": "wasserstein_relative_null"} | quartiles(null / radii),
            {
                "metric": "wasserstein_test",
                "estimate": observed / whole.radius,
                "p": p,
                "patients": len(whole.cells),
            },
        ]

    some = distances[:2000]
    return (rows(0), rows(1)), drawn[int(cdist(some, some).sum(axis=1).argmin())]


def _patients_by_cell(pool: Pool, vectors: np.ndarray) -> list[np.ndarray]:
    """One mean vector for each patient. One who is in two cells stays in the rarer."""
    means = pd.DataFrame(vectors).groupby([pool.cells, pool.patients]).mean()
    cell, patient = (means.index.get_level_values(level) for level in (0, 1))
    order = np.argsort(np.bincount(cell)[cell], kind="stable")
    kept = np.sort(order[~patient[order].duplicated()])
    return [means.to_numpy(float)[kept][cell[kept] == number] for number in range(4)]


def _project(cells: list[np.ndarray], count: int, random: np.random.Generator) -> Projection:
    chosen = np.concatenate([cell[random.permutation(len(cell))[:count]] for cell in cells])
    centred = chosen - chosen.mean(axis=0)
    variances, axes = np.linalg.eigh(centred @ centred.T)  # there are fewer patients than features
    variances = variances.clip(0)[::-1]
    points = axes[:, ::-1][:, :2] * np.sqrt(variances[:2])
    return Projection(points, np.arange(4).repeat(count), variances[:2] / (variances.sum() or 1))


def _shuffled(projection: Projection, which: int, count: int, seed: int) -> np.ndarray:
    side, other = projection.sides[which], projection.sides[1 - which]
    return side[np.concatenate(list(patient_shuffles(np.arange(len(side)), other, count, seed)))]
