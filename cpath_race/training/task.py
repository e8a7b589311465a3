"""The slides of a cohort that can teach a label, and their held-out evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cpath_race.cohorts import Cohort
from cpath_race.cohorts.splits import assign_folds
from cpath_race.cohorts.tables import find_column
from cpath_race.cohorts.values import categories
from cpath_race.errors import InputError, counted, listing
from cpath_race.features import FeatureStore
from cpath_race.features.grouped import GroupedStore
from cpath_race.features.store import STALE
from cpath_race.inference.scoring import score_slides
from cpath_race.models.classifier import Classifier
from cpath_race.stats.predictions import prediction_table
from cpath_race.training.bags import bag_table
from cpath_race.training.fitting import fit_classifier
from cpath_race.training.labels import check_classes, labelled_split, leave_out
from cpath_race.training.mitigation import fit_mitigated
from cpath_race.training.seen import check_unseen, sides, tuning_split
from cpath_race.training.settings import Settings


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
        if settings.mitigation:
            return fit_mitigated(self.store, self.table, self.label, settings, device)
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

    def bagged(self, column: str) -> "Task":
        """With the slides that share a value of ``column`` as one bag."""
        table, members = bag_table(self.table, column, self.label)
        return replace(self, table=table, store=GroupedStore(self.store, members))

    def with_folds(self, folds: int, together: str | None = None) -> "Task":
        recipe = self.store.recipe
        check_unseen(self.table, tuning_split(recipe), recipe.encoder)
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
        check_classes(self.table[self.label], subject)


def make_task(
    cohort: Cohort,
    store: FeatureStore,
    label: str,
    kept_split: dict[str, str] | None = None,
    uncertain: str = "drop",
    blank: str | None = None,
) -> Task:
    """Check the cohort against the store, and split its patients unless the table does.

    Features of a fine-tuned encoder keep the split that it was tuned on.
    """
    tuned_on = tuning_split(store.recipe)
    # Split before looking at the store, so that every encoder gets the same split.
    table, label, reasons = labelled_split(cohort, label, kept_split, uncertain, blank, sides(tuned_on))
    stored, empty = table["slide"].map(store.__contains__), table["slide"].map(store.empty)
    if not stored.any():
        raise InputError(
            f"None of the table's slides ({listing(table['slide'], 3)}) is in the store {store.path}, which "
            f"has {listing(store, 3) or 'none'}. Extract them first, or name the ids' column with --id-column."
        )
    reasons |= {STALE: empty == STALE, "no tissue": empty.notna(), "not in the store": ~stored}
    table, left_out = leave_out(table, reasons)
    task = Task(table, label, store, left_out)
    task.check_classes("The cohort")
    check_unseen(task.side("val", "test").table, tuned_on, store.recipe.encoder)
    return task


def describe_left_out(left_out: dict[str, list[str]]) -> list[str]:
    return [
        f"Left out {counted(len(ids), 'slide')}, {reason}: {listing(ids)}."
        for reason, ids in left_out.items()
    ]
