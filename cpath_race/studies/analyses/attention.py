"""``attention``: whether each group's attention head prefers a region to the rest of the slide."""

from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import Field

from cpath_race.audits.regions import attention_rows
from cpath_race.cohorts import write_table
from cpath_race.cohorts.values import fold
from cpath_race.errors import InputError, suggestion
from cpath_race.explain.regions import Regions
from cpath_race.reports.attention import Example, attention_blocks, attention_findings
from cpath_race.stats.comparison import judge
from cpath_race.stats.results import results_table
from cpath_race.studies.analysis import Outcome
from cpath_race.studies.designs import Design
from cpath_race.studies.study import Study
from cpath_race.studies.tiles import RegionAnalysis, scored_tiles

_MOST_EXAMPLES = 6
_LIMIT = (
    "Attention shows where a model looks, not that the tissue there tells groups apart. Ablation tests that."
)


class Attention(RegionAnalysis):
    title = "Where the model looks"

    phenotype: str | None = None
    """The one to draw. By default that which some group's head prefers the most. All are tested."""
    min_tiles: int = Field(16, ge=1)

    def run(self, study: Study, folder: Path) -> Outcome:
        if (regions := self.regions(study)) is None:
            return self.waiting("attention_difference")
        designs, (_, readable) = self.trained(study), self.held_out(study)
        medians = pd.concat(
            [self._medians(design, regions).assign(condition=design.cohort) for design in designs]
        )
        write_table(medians, folder / "slides.csv")
        rows = [
            {"condition": design.cohort, "encoder": design.encoder, "label": design.label} | row
            for design in designs
            for row in attention_rows(
                medians[medians["condition"] == design.cohort], regions.names, design.task.classes, study.seed
            )
        ]
        tests = [row for row in rows if row["metric"] == "attention_difference"]
        judge(tests, above=0, allowed=lambda row: row["condition"] in readable)
        results = results_table(rows)
        region = self._region(regions, results, designs[0].cohort)
        shown = medians[medians["phenotype"] == region]
        examples = _examples(designs[0], regions, region, shown[shown["condition"] == designs[0].cohort])
        method = (
            "Attention was scaled from 0 to 1 between its 1st and 99th percentiles over held-out tiles, for each "
            f"head and seed apart. For each slide with at least {self.min_tiles} tiles of a region, the median "
            "attention of its own group's head was taken inside and outside the region, and averaged by patient. "
            "The test is a one-sided paired t-test over patients, with Holm's correction over regions, groups and "
            "cohorts. It counts only where the model reads its label at all."
        )
        findings = attention_findings(results, region, readable)
        return Outcome(rows, findings, attention_blocks(results, shown, region, examples), [method], [_LIMIT])

    def _medians(self, design: Design, regions: Regions) -> pd.DataFrame:
        table, classes, rows = design.task.table.set_index("slide"), design.task.classes, []
        for id, attention in scored_tiles(design, scaled=True):
            group = table.at[id, design.label]
            own = attention[:, classes.index(group)]
            for number, name in enumerate(regions.names):
                if self.min_tiles <= (inside := regions.labels[id] == number).sum() < len(own):
                    rows.append(
                        (
                            id,
                            table.at[id, "patient"],
                            group,
                            name,
                            np.median(own[inside]),
                            np.median(own[~inside]),
                        )
                    )
        return pd.DataFrame(rows, columns=["slide", "patient", "group", "phenotype", "inside", "outside"])

    def _region(self, regions: Regions, results: pd.DataFrame, cohort: str) -> str:
        if self.phenotype:
            if (name := {fold(name): name for name in regions.names}.get(fold(self.phenotype))) is None:
                raise InputError(
                    f"No landmark is of the phenotype {self.phenotype!r}. {suggestion(self.phenotype, regions.names)}"
                )
            return name
        own = results[(results["condition"] == cohort) & (results["metric"] == "attention_difference")]
        return str(own["estimate"].astype(float).fillna(0).groupby(own["phenotype"]).max().idxmax())


def _examples(design: Design, regions: Regions, region: str, medians: pd.DataFrame) -> list[Example]:
    """Of each group, the slide with the median difference: a typical one, not the best."""
    ordered = medians.assign(gap=medians["inside"] - medians["outside"]).sort_values("gap", kind="stable")
    chosen = {
        own["slide"].iloc[len(own) // 2]: group
        for group, own in list(ordered.groupby("group"))[:_MOST_EXAMPLES]
    }
    attention = dict(scored_tiles(design, chosen, scaled=True)) if chosen else {}
    return [
        Example(
            design.task.store[id],
            group,
            regions.labels[id] == regions.names.index(region),
            attention[id][:, design.task.classes.index(group)],
        )
        for id, group in chosen.items()
    ]
