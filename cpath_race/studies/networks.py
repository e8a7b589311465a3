"""A trained classifier with the features that it reads, whether its encoder was frozen or fine-tuned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cpath_race.inference.scoring import score_members
from cpath_race.models.classifier import Classifier, load_classifier
from cpath_race.models.devices import choose_device
from cpath_race.stats.predictions import prediction_table
from cpath_race.studies.features import tuned_features
from cpath_race.training.task import Task

if TYPE_CHECKING:
    from cpath_race.studies.study import Study


@dataclass(frozen=True)
class Network:
    study: "Study"
    folder: Path
    """Holds the classifier, and under ``encoder`` the encoder if that was fine-tuned."""
    tuned: bool

    @cached_property
    def classifier(self) -> Classifier:
        return load_classifier(self.folder).to(choose_device(self.study.device))

    def reading(self, task: Task) -> Task:
        """The task with the features that this classifier takes, which are extracted if need be."""
        if not self.tuned:
            return task
        return replace(
            task, store=tuned_features(self.study, self.folder, task.store, task.table["slide"].tolist())
        )


def member_scores(networks: Sequence[Network], task: Task, classes: Sequence[str]) -> np.ndarray:
    """Probabilities [seeds, slides, K]. A class that a network never met has probability 0."""
    scores = []
    for network in networks:
        known = score_members(network.classifier, network.reading(task).store, task.table["slide"].tolist())
        scores.append(np.zeros((*known.shape[:2], len(classes))))
        scores[-1][..., [classes.index(name) for name in network.classifier.card.classes]] = known
    return np.concatenate(scores)


def predict(networks: Sequence[Network], task: Task, classes: Sequence[str] | None = None) -> pd.DataFrame:
    """The ensemble's prediction table."""
    classes = classes or networks[0].classifier.card.classes
    return prediction_table(task.table, member_scores(networks, task, classes).mean(axis=0), classes)
