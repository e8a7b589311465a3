"""The options and checks that the analyses of prevalence share."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from cpath_race.audits.prevalence import (
    MIN_SIZE,
    cell_counts,
    find_contrast,
    largest_size,
    ratio_name,
)
from cpath_race.audits.shift import Pool
from cpath_race.stats.performance import MIN_PATIENTS
from cpath_race.studies.analysis import Analysis
from cpath_race.studies.designs import Design
from cpath_race.studies.samples import Sampler
from cpath_race.studies.schema import ModelName, Several
from cpath_race.studies.study import Study
from cpath_race.training.task import Task

Ratio = Annotated[float, Field(ge=0)]
USUAL_RATIOS = (1.0, 2.0, 5.0, inf)


class AtRatios(Analysis):
    model: ModelName = ""
    """A model of the disease, on its first cohort and encoder. Each of its seeds is a member of an ensemble."""
    positive: str
    """The diseased class."""
    groups: Several[str] = ()
    """Two groups. At a ratio above 1, the first has more of the disease."""
    size: int | None = Field(None, ge=MIN_SIZE)
    """Patients of each group in a training sample. By default the most that every ratio can have."""
    scale: Literal["prevalence", "odds"] = "prevalence"

    def training_ratios(self) -> Sequence[float]:
        raise NotImplementedError

    def named(self, ratios: Sequence[float]) -> dict[str, float]:
        """Prevalence ratios, under the names that they have on the study's scale."""
        return {ratio_name(ratio): ratio**0.5 if self.scale == "odds" else ratio for ratio in ratios}

    def trained(self, study: Study) -> list[Design]:
        return []

    def check(self, study: Study) -> None:
        design = study.design(self.model)
        sampler = self.sampler(design, study.cohort(design.cohort).table)
        self.check_held_out(sampler, sampler.held_out(sampler.table))

    def check_held_out(self, sampler: Sampler, table: pd.DataFrame) -> None:
        remedy = "Hold out more patients, or add some."
        sampler.contrast.require(table, np.full(4, MIN_PATIENTS), "held-out slides", "Testing", remedy)

    def sampler(self, design: Design, table: pd.DataFrame) -> Sampler:
        contrast = find_contrast(table, design.study.attribute, self.groups, design.label, self.positive)
        table, ratios = table[contrast.cells(table) >= 0], self.named(self.training_ratios())
        training = table[table["split"] == "train"]
        size = self.size or max(largest_size(contrast.pool(training), list(ratios.values())), MIN_SIZE)
        for name, ratio in ratios.items():
            purpose = f"The {self.scale} ratio {name}, with {size:,} patients a group,"
            remedy = "Lower 'size', remove that ratio, or add such patients."
            contrast.require(training, cell_counts(size, ratio), "training slides", purpose, remedy)
        return Sampler(design, contrast, table, ratios, size, self.scale)

    def prepare(self, study: Study, outside: Task | None = None) -> tuple[Sampler, Task, Pool]:
        """The sampler and the held-out slides, now that it is known which slides have features."""
        design = study.design(self.model)
        sampler = self.sampler(design, design.task.table)
        held_out = outside or replace(design.task, table=sampler.held_out(sampler.table))
        held_out = held_out.where(sampler.contrast.cells(held_out.table) >= 0)
        self.check_held_out(sampler, held_out.table)
        return sampler, held_out, sampler.pool(held_out)
