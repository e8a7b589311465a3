"""Concepts such as hair or a ruler: labelled yes or no on a few images, and learnt for the rest as phenotypes are."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cpath_race.cohorts.splits import assign_folds
from cpath_race.explain.concept_labels import YES
from cpath_race.explain.phenotypes import FOLDS, MOST_EXAMPLES, Labeller

_THRESHOLDS = np.linspace(0.05, 0.95, 37)


@dataclass(frozen=True, eq=False)
class Learnt:
    margins: np.ndarray
    """For every image: above 0, the concept is there."""
    checked: pd.DataFrame
    """The examples, with the ``margin`` from a forest that saw none of their patient's images."""


def learn_concept(features: np.ndarray, examples: pd.DataFrame, seed: int) -> Learnt:
    """``examples`` has ``label`` and ``patient``, and is indexed by row of ``features``.

    A forest seldom gives a rare concept even odds, so the threshold is the one with the fewest held-out errors.
    """
    examples = examples.sample(frac=1, random_state=seed).groupby("label").head(MOST_EXAMPLES).sort_index()
    known, labels, patients = features[examples.index], examples["label"], examples["patient"]

    def chances(taught: np.ndarray | slice, asked: np.ndarray) -> np.ndarray:
        labeller = Labeller.fit(known[taught], labels.to_numpy()[taught], seed)
        return labeller.probabilities(asked) @ (labeller.names == YES)

    folds = assign_folds(patients, labels, min(FOLDS, patients.nunique()), seed=seed).to_numpy()
    held_out = np.empty(len(examples))
    for number in np.unique(folds):
        held_out[folds == number] = chances(folds != number, known[folds == number])
    errors = np.sum((held_out > _THRESHOLDS[:, None]) != (labels == YES).to_numpy(), axis=1)
    best = _THRESHOLDS[errors == errors.min()]
    threshold = best[len(best) // 2]
    return Learnt(chances(slice(None), features) - threshold, examples.assign(margin=held_out - threshold))


def least_sure(margins: pd.DataFrame, groups: pd.Series, count: int) -> pd.DataFrame:
    """The images nearest each concept's threshold, a concept and a group at a time. Labelled cells are NaN."""
    doubt = margins.abs().melt(ignore_index=False, var_name="suggested", value_name="doubt").dropna()
    doubt = doubt.assign(group=groups).sort_values("doubt", kind="stable")
    doubt = doubt.assign(turn=doubt.groupby(["suggested", "group"]).cumcount().to_numpy())
    doubt = doubt.sort_values("turn", kind="stable")
    return doubt[~doubt.index.duplicated()][:count][["suggested"]].assign(why="uncertain")


def equalised(table: pd.DataFrame, label: str, concepts: pd.DataFrame, seed: int) -> pd.Index:
    """Rows among which, for each combination of ``concepts``, every class has as many as the rarest.

    Patients are taken whole and in a random order, so at most one of a cell is cut short.
    """
    cells = pd.DataFrame({"level": concepts.groupby(list(concepts)).ngroup(), "class": table[label]})
    order = np.random.default_rng(seed).permutation(table["patient"].nunique())
    cells = cells.iloc[np.argsort(order[pd.factorize(table["patient"], sort=True)[0]], kind="stable")]
    fewest = pd.crosstab(cells["level"], cells["class"]).min(axis=1)
    return cells.index[cells.groupby(["level", "class"]).cumcount() < cells["level"].map(fewest)]
