"""``prevalence_shift``: train at each prevalence ratio, and test at each."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from cpath_race.audits.shift import shift_rows
from cpath_race.reports.shift import shift_blocks, shift_findings
from cpath_race.stats.results import results_table
from cpath_race.studies.analysis import Outcome
from cpath_race.studies.ratios import USUAL_RATIOS, AtRatios, Ratio
from cpath_race.studies.samples import ensemble_scores
from cpath_race.studies.schema import CohortName, Several
from cpath_race.studies.study import Study

_METHOD = (
    "To test at a ratio, every held-out patient is kept and the four cells are weighted to it. Intervals come from "
    "a bootstrap of patients within cells, and all models and ratios share its draws, so differences are paired. "
    "Their tests have Holm's correction."
)
_LIMIT = "Intervals on prevalence shift are for these ensembles. Other training samples would give somewhat other ones."


class PrevalenceShift(AtRatios):
    title = "When prevalence shifts"

    ratios: Several[Ratio] = Field(USUAL_RATIOS, min_length=1)
    outside: CohortName | None = None
    """Another cohort to test on, in place of the model's own held-out patients."""

    def training_ratios(self) -> Sequence[float]:
        return self.ratios

    def check(self, study: Study) -> None:
        design = study.design(self.model)
        sampler = self.sampler(design, study.cohort(design.cohort).table)
        self.check_held_out(
            sampler, study.cohort(self.outside).table if self.outside else sampler.held_out(sampler.table)
        )

    def run(self, study: Study, folder: Path) -> Outcome:
        design = study.design(self.model)
        sampler, held_out, pool = self.prepare(study, design.outside(self.outside) if self.outside else None)
        contrast, counts = sampler.contrast, sampler.counts()
        scores = {
            name: ensemble_scores(sampler.ensemble(name), held_out, contrast.classes[0])
            for name in sampler.ratios
        }
        tested = self.named(sorted({*self.ratios, 1.0}))
        rows = [
            row | {"class_name": contrast.classes[0]} for row in shift_rows(pool, scores, tested, study.seed)
        ]
        results = results_table(rows)

        counts.loc[len(counts)] = [
            "held out",
            "any",
            *(pool.count_patients(pool.cells == cell) for cell in range(4)),
        ]
        for sample, ratio, *cells in counts.to_numpy().tolist():
            for cell, count in enumerate(cells):
                start = {
                    "condition": f"{sample} at {ratio}",
                    "metric": "patients",
                    "estimate": count,
                    "patients": count,
                }
                rows.append(
                    start | {"group": contrast.groups[cell // 2], "class_name": contrast.classes[cell % 2]}
                )
        return Outcome(
            [row | {"label": contrast.label, "attribute": contrast.attribute} for row in rows],
            shift_findings(results, contrast.label, self.scale),
            shift_blocks(results, counts, contrast.label, self.scale),
            [sampler.method(), _METHOD],
            [_LIMIT],
        )
