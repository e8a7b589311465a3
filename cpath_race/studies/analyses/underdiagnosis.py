"""``underdiagnosis``: the gap in missed disease between two groups, for each training ratio."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field

from cpath_race.audits.underdiagnosis import underdiagnosis_rows
from cpath_race.errors import counted
from cpath_race.reports.underdiagnosis import underdiagnosis_blocks, underdiagnosis_findings
from cpath_race.stats.results import results_table
from cpath_race.studies.analysis import Outcome
from cpath_race.studies.ratios import USUAL_RATIOS, AtRatios, Ratio
from cpath_race.studies.samples import ensemble_scores
from cpath_race.studies.schema import Several
from cpath_race.studies.study import Study


class Underdiagnosis(AtRatios):
    title = "Whose disease is missed"

    ratios: Several[Ratio] = Field(USUAL_RATIOS, min_length=1)
    repeats: int = Field(10, ge=1, le=1000)
    """Fresh ensembles at each ratio."""
    threshold: float = Field(0.5, gt=0, lt=1)

    def training_ratios(self) -> Sequence[float]:
        return self.ratios

    def run(self, study: Study, folder: Path) -> Outcome:
        sampler, held_out, pool = self.prepare(study)
        contrast = sampler.contrast
        scores = {
            name: np.array(
                [
                    ensemble_scores(sampler.ensemble(name, n), held_out, contrast.classes[0])
                    for n in range(self.repeats)
                ]
            )
            for name in sampler.ratios
        }
        rows = underdiagnosis_rows(pool, contrast, scores, self.threshold, study.seed)
        results, groups = results_table(rows), contrast.groups
        method = (
            f"Disease is missed where an ensemble gives a diseased slide less than {self.threshold:g}. The gap is the "
            f"share missed in {groups[1]} less that in {groups[0]}, on all held-out patients, averaged over "
            f"{counted(self.repeats, 'fresh ensemble')} a ratio. Its interval is from a bootstrap of patients, and "
            "its tests have Holm's correction."
        )
        return Outcome(
            [row | {"label": contrast.label, "attribute": contrast.attribute} for row in rows],
            underdiagnosis_findings(results, groups, self.scale),
            underdiagnosis_blocks(results, groups, self.scale),
            [sampler.method(), method],
        )
