"""Ensembles whose every member draws its own sample of patients at a set prevalence ratio."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from cpath_race.audits.prevalence import (
    Contrast,
    cell_counts,
    cell_shares,
    largest_size,
)
from cpath_race.audits.shift import Pool
from cpath_race.errors import counted
from cpath_race.inference.pooling import pooled_vectors
from cpath_race.progress import log
from cpath_race.studies.designs import Design
from cpath_race.studies.networks import Network, member_scores
from cpath_race.training.task import Task


class Member(NamedTuple):
    network: Network
    taught: Task

    def scores(self, task: Task, positive: str) -> np.ndarray:
        classes = self.network.classifier.card.classes
        return member_scores([self.network], task, classes)[0, :, classes.index(positive)]

    def vectors(self, task: Task) -> np.ndarray:
        """What the last layer reads of each slide."""
        (head,), ids = self.network.classifier.members, task.table["slide"].tolist()
        return pooled_vectors(head, self.network.reading(task).store, ids).mean(axis=0)


@dataclass(frozen=True, eq=False)
class Sampler:
    design: Design
    contrast: Contrast
    table: pd.DataFrame
    ratios: dict[str, float]
    size: int
    scale: str

    @cached_property
    def sizes(self) -> dict[str, int]:
        """Patients a group, by split. Only fine-tuning validates, and never on the patients that are scored."""
        if self.design.entry.finetune is None or not (self.table["split"] == "test").any():
            return {"train": self.size}
        pool = self.contrast.pool(self.table[self.table["split"] == "val"])
        return {"train": self.size, "val": largest_size(pool, list(self.ratios.values()))}

    def held_out(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[table["split"] == ("test" if (table["split"] == "test").any() else "val")]

    def pool(self, task: Task) -> Pool:
        return Pool(task.table["patient"].to_numpy(), self.contrast.cells(task.table))

    def ensemble(self, name: str, repeat: int = 0, label: str | None = None) -> list[Member]:
        """Trained at the named ratio to read ``label``, by default the disease. Each repeat has new seeds."""
        design, label, members = self.design, label or self.contrast.label, []
        log.info("Ensemble %d for %s at %s ratio %s.", repeat + 1, label, self.scale, name)
        for base in design.entry.training.seeds:
            seed = (base + repeat * 1_000_003) % 2**32
            random, parts = np.random.default_rng([design.study.seed, seed]), []
            for split, size in self.sizes.items():
                rows = self.table[self.table["split"] == split]
                parts.append(rows[self.contrast.sample(rows, cell_counts(size, self.ratios[name]), random)])
            task = replace(design.task, table=pd.concat(parts), label=label)
            (network,) = design.fit(task, design.entry.training.model_copy(update={"seeds": (seed,)}))
            members.append(Member(network, task.side("train")))
        return members

    def counts(self) -> pd.DataFrame:
        """The patients in each cell of each sample."""
        rows = [
            [split, name, *cell_counts(size, ratio)]
            for split, size in self.sizes.items()
            for name, ratio in self.ratios.items()
        ]
        return pd.DataFrame(rows, columns=["Sample", "Ratio", *self.contrast.names])

    def method(self) -> str:
        (first, second), entry = self.contrast.groups, self.design.entry
        meaning = f"the count of {self.contrast.classes[0]!r} in {first} over that in {second}"
        rounded = any(
            not np.allclose(cell_counts(self.size, r), self.size * cell_shares(r))
            for r in self.ratios.values()
        )
        return (
            f"The prevalence ratio is {meaning}{', and the odds ratio is its square' * (self.scale == 'odds')}. Each "
            f"ensemble has {counted(len(entry.training.seeds), 'member')} on {self.design.task.store.recipe} "
            f"({'fine-tuned' if entry.finetune else 'frozen'}). Every member drew its own {self.size:,} training "
            "patients of each group, without replacement, so that half of the sample is diseased"
            f"{'; counts were rounded to whole patients' * rounded}."
        )


def ensemble_scores(members: Sequence[Member], task: Task, positive: str) -> np.ndarray:
    return np.mean([member.scores(task, positive) for member in members], axis=0)
