"""``ablation``: which regions the signal needs, and which are enough for it."""

from pathlib import Path

import numpy as np
from pydantic import Field

from cpath_race.artifacts import key
from cpath_race.audits.regions import ARMS, ablation_rows
from cpath_race.explain.regions import ablate
from cpath_race.reports.ablation import ablation_blocks, ablation_findings
from cpath_race.stats.comparison import enough_draws, judge
from cpath_race.stats.results import Row, results_table
from cpath_race.studies.analysis import Outcome
from cpath_race.studies.study import Study
from cpath_race.studies.tiles import RegionAnalysis, scored_tiles

_LIMIT = (
    "Ablation shows what this trained model needs. Another, trained without the region, might find the signal "
    "elsewhere. A region is also only as good as its tile labels."
)


class Ablation(RegionAnalysis):
    title = "Which tissue carries the signal"

    controls: int = Field(10, ge=1, le=200)
    """Random tile sets for each slide and region."""

    def run(self, study: Study, folder: Path) -> Outcome:
        if (regions := self.regions(study)) is None:
            return self.waiting("removal_cost")
        designs, (held_out, readable) = self.trained(study), self.held_out(study)
        count, rows = len(regions.names), list[Row]()
        for design in designs:
            whole, ablated = held_out[design.cohort], {}
            for id, scores in scored_tiles(design):
                random = np.random.default_rng(int(key(study.seed, id), 16))
                ablated[id] = ablate(scores, regions.labels[id], count, self.controls, random)
            shares = np.array(
                [
                    np.bincount(regions.labels[id], minlength=count) / len(regions.labels[id])
                    for id in whole.slides
                ]
            )
            arms, draws = np.array([ablated[id] for id in whole.slides]), enough_draws(count * len(designs))
            start = {"condition": design.cohort, "encoder": design.encoder, "label": design.label}
            rows += [
                start | row for row in ablation_rows(whole, arms, shares, regions.names, draws, study.seed)
            ]
        for _, _, metric, _ in ARMS:
            tests = [row for row in rows if row["metric"] == metric and row["class_name"] == "macro"]
            judge(tests, above=0, allowed=lambda row: row["condition"] in readable)
        method = (
            "Held-out slides were scored again with each region removed, and with that region alone. Since losing "
            f"any tiles can cost AUC, each is compared with {self.controls} random sets of as many tiles from the "
            "same slide. Every arm has the same slides: one that is left with no tiles gives all classes the same "
            "score. Differences have a paired bootstrap over patients, with Holm's correction over regions and "
            "cohorts, and count only where the model reads its label at all."
        )
        results = results_table(rows)
        return Outcome(
            rows, ablation_findings(results, readable), ablation_blocks(results), [method], [_LIMIT]
        )
