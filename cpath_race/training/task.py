"""The slides of a cohort that can teach a label, and their held-out evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cpath_race.cohorts import Cohort
from cpath_race.cohorts.splits import assign_folds, split_patients
from cpath_race.cohorts.tables import find_column
from cpath_race.cohorts.values import categories
from cpath_race.errors import InputError, counted, listing
from cpath_race.features import FeatureStore
from cpath_race.inference.scoring import score_slides
from cpath_race.models.classifier import Classifier
from cpath_race.stats.predictions import prediction_table
from cpath_race.training.fitting import fit_classifier
from cpath_race.training.settings import Settings

MAX_CLASSES = 100


@dataclass(frozen=True)
class Task:
    table: pd.DataFrame
    """Slides with a label and features, sorted by id, with ``patient`` and ``split``."""
    label: str
    store: FeatureStore
    left_out: dict[str, list[str]]
    """Slide ids under each reason."""

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.table[self.label]))

    def where(self, keep: pd.Series | np.ndarray) -> "Task":
        return replace(self, table=self.table[keep])

    def side(self, *splits: str) -> "Task":
        return self.where(self.table["split"].isin(splits))

    def fit(self, settings: Settings, device: str | None = None) -> Classifier:
        """Train on every slide of the task."""
        ids, labels = self.table["slide"].tolist(), self.table[self.label].tolist()
        return fit_classifier(self.store, ids, labels, self.label, settings, device=device)

    def predict(self, classifier: Classifier, classes: Sequence[str] | None = None) -> pd.DataFrame:
        """A prediction table. Any of ``classes`` that the classifier never met has probability 0."""
        scores = score_slides(classifier, self.store, self.table["slide"].tolist())
        classes = list(classes or classifier.card.classes)
        probabilities = pd.DataFrame(scores, columns=classifier.card.classes).reindex(
            columns=classes, fill_value=0
        )
        return prediction_table(self.table, probabilities.to_numpy(), classes)

    def with_folds(self, folds: int, together: str | None = None) -> "Task":
        groups = None if together is None else categories(self.table[find_column(self.table, together)])
        fold = assign_folds(self.table["patient"], self.table[self.label], folds, groups)
        return replace(self, table=self.table.assign(fold=fold))

    def out_of_fold(self, fit: Callable[["Task"], Classifier]) -> pd.DataFrame:
        """Each slide's prediction by the model that was trained without its fold."""
        fold = self.table["fold"]
        for number in sorted(set(fold)):
            self.where(fold != number).check_classes(f"Without fold {number}, the training set")
        tables = [
            self.where(fold == n).predict(fit(self.where(fold != n)), self.classes) for n in sorted(set(fold))
        ]
        return pd.concat(tables).assign(split="val").sort_values("slide", ignore_index=True)

    def check_classes(self, subject: str) -> None:
        if len(self.classes) < 2:
            found = f"only {self.classes[0]!r}" if self.classes else "no slides"
            raise InputError(
                f"{subject} has {found} for {self.label!r}. Training needs at least two classes."
            )
        if len(self.classes) > MAX_CLASSES:
            raise InputError(
                f"{self.label!r} has {len(self.classes):,} values; the limit is {MAX_CLASSES} classes. "
                "Choose a column of categories, or group its values."
            )


def make_task(
    cohort: Cohort, store: FeatureStore, label: str, kept_split: dict[str, str] | None = None
) -> Task:
    """Check the cohort against the store, and split its patients unless the table does."""
    labels = cohort.labels(label)
    label, labelled = str(labels.name), labels != ""
    table = cohort.table.assign(**{label: labels})
    patients = cohort.where(labelled).patients
    # Split before looking at the store, so that every encoder gets the same split.
    if "split" not in table or not table["split"].any():
        table["split"] = split_patients(patients, labels[labelled], kept_split).reindex(
            table.index, fill_value=""
        )
    elif kept_split:
        raise InputError(
            "The table has its own split, so a saved one cannot be kept too. Use one or the other."
        )

    stored, empty = table["slide"].map(store.__contains__), table["slide"].isin(store.empty.keys())
    if not stored.any():
        raise InputError(
            f"None of the table's slides ({listing(table['slide'], 3)}) is in the store {store.path}, which "
            f"has {listing(store, 3) or 'none'}. Extract them first, or name the ids' column with --id-column."
        )
    reasons = {
        f"no value for {label}": ~labelled,
        "no split given": table["split"] == "",
        "no tissue": empty,
        "not in the store": ~stored,
    }
    usable, left_out = pd.Series(True, table.index), {}
    for reason, applies in reasons.items():
        if (usable & applies).any():
            left_out[reason] = table["slide"][usable & applies].tolist()
        usable &= ~applies
    task = Task(table[usable].sort_values("slide"), label, store, left_out)
    task.check_classes("The cohort")
    return task


def describe_left_out(left_out: dict[str, list[str]]) -> list[str]:
    return [
        f"Left out {counted(len(ids), 'slide')}, {reason}: {listing(ids)}."
        for reason, ids in left_out.items()
    ]
