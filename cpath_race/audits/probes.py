"""Probes: small models that learn on some patients' features and are scored on the others'."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cpath_race.audits.cases import Cases
from cpath_race.errors import counted
from cpath_race.stats.intervals import shares
from cpath_race.stats.logistic import fit_logistic, logits, principal_axes, tune
from cpath_race.stats.metrics import auc
from cpath_race.stats.performance import ENOUGH_PATIENTS

LINEAR, FOREST = "linear probe", "forest probe"
MIN_TO_LEARN = 5
"""Patients on each side, below which nothing is fitted."""

_MOST_LEARNT, _MOST_IN_A_TREE = 10_000, 2000


@dataclass(frozen=True, eq=False)
class View:
    """One encoder's vector, or the model's, for each row of the table."""

    name: str
    features: np.ndarray
    patients: np.ndarray
    learn: np.ndarray
    test: np.ndarray

    @cached_property
    def axes(self) -> np.ndarray:
        return principal_axes(self.features, self.learn)

    def linear(self, positive: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """Every row's score, and the AUC out of fold among the rows with weight, from which it learns."""
        rows = weights > 0
        axes, wanted, own = self.axes[rows], positive[rows], weights[rows]
        penalty, held_out = tune(axes, wanted, own, self.patients[rows])
        scores = logits(fit_logistic(axes, wanted, own[None], penalty), self.axes)[0]
        return scores, auc(held_out, wanted)(own[None])[0]

    def forest(self, positive: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """The same. It learns from one slide of each patient, so that its out-of-bag AUC is honest."""
        from sklearn.ensemble import RandomForestClassifier

        rows = np.flatnonzero(weights > 0)
        rows = rows[np.unique(self.patients[rows], return_index=True)[1]]
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_IN_A_TREE])
        own = np.bincount(self.patients[weights > 0], weights[weights > 0])[self.patients[rows]]
        forest = RandomForestClassifier(min_samples_leaf=3, oob_score=True, random_state=0)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            forest.fit(self.features[rows], positive[rows], own / own.mean())
        held_out = forest.oob_decision_function_
        own *= (
            held_out.sum(axis=1) > 0
        )  # a heavily weighted patient may be in every tree, which is that warning
        return forest.predict_proba(self.features)[:, -1], auc(held_out[:, -1], positive[rows])(own[None])[0]

    def probe(self, positive: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each probe's scores. The one that did better among the patients it learnt from comes first."""
        fits = {LINEAR: self.linear(positive, weights), FOREST: self.forest(positive, weights)}
        # The forest must win clearly: where the two are level, the linear probe is the steadier.
        order = (FOREST, LINEAR) if fits[FOREST][1] > fits[LINEAR][1] + 0.02 else (LINEAR, FOREST)
        return {name: fits[name][0] for name in order}

    def weights(self, positive: np.ndarray, rows: np.ndarray, strata: np.ndarray | None = None) -> np.ndarray:
        """Weights for ``rows`` under which the two sides are level in every stratum.

        A stratum with one side gets none, so a probe cannot profit from learning the stratum.
        """
        weights = np.zeros(len(rows))
        weights[rows] = shares(self.patients[rows])
        rate = stratum_rates(positive, weights, np.zeros(len(rows), int) if strata is None else strata)
        return weights * np.where(positive, 1 - rate, rate).round(12)

    def shortage(self, positive: np.ndarray, weights: np.ndarray) -> str | None:
        """Why a probe cannot be fitted; None if it can."""
        fewest = min(len(np.unique(self.patients[(weights > 0) & side])) for side in (positive, ~positive))
        if fewest >= MIN_TO_LEARN:
            return None
        return f"a probe would learn from only {counted(fewest, 'patient')} on one side, and needs {MIN_TO_LEARN}"


def stratum_rates(positive: np.ndarray, weights: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """For each row, the weighted share of positives in its stratum; the overall share where that has no weight."""
    totals, hits = np.bincount(strata, weights), np.bincount(strata, weights * positive)
    overall = hits.sum() / max(totals.sum(), 1e-12)
    return np.where(totals > 0, hits / np.maximum(totals, 1e-12), overall)[strata]


def has_training(cases: Cases, stored: np.ndarray) -> bool:
    return len(np.unique(cases.patients[cases.training & stored])) >= 2 * ENOUGH_PATIENTS


def make_views(cases: Cases, features: Mapping[str, np.ndarray], stored: np.ndarray, seed: int) -> list[View]:
    """Probes learn from the model's training rows or, where the table has none, from half of its patients."""
    lot = np.random.default_rng(seed).random(cases.patients.max() + 1)[cases.patients]
    learn, test = cases.training & stored, cases.audited & stored
    if not has_training(cases, stored):
        cells = {
            "group": cases.attributes[0].groups,
            "label": cases.labels.iloc[:, :1].sum(axis=1).to_numpy(),
        }
        patients = pd.DataFrame(cells | {"lot": lot}, cases.patients)[test].groupby(level=0).min()
        learn = test & np.isin(cases.patients, patients.sort_values(["group", "label", "lot"]).index[::2])
        test = test & ~learn
    if learn.sum() > _MOST_LEARNT:
        learn = learn & (lot < np.sort(lot[learn])[_MOST_LEARNT])
    return [View(name, vectors, cases.patients, learn, test) for name, vectors in features.items()]
