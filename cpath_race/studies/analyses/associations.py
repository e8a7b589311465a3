"""``associations``: what in the table goes with the attribute, on each side of the split and at each site."""

from pathlib import Path
from typing import Self

import pandas as pd
from pydantic import model_validator

from cpath_race.audits.associations import AGE_STEP, FEWEST, age_bands, level_rows, site_rows
from cpath_race.cohorts import Cohort
from cpath_race.cohorts.values import find_value, numbers
from cpath_race.errors import InputError, listing
from cpath_race.reports.associations import age_picture, level_section, site_section
from cpath_race.reports.page import Picture, Table
from cpath_race.stats.results import Row, results_table
from cpath_race.studies.analysis import Analysis, Outcome
from cpath_race.studies.schema import CohortName, Several
from cpath_race.studies.study import Study

MAX_LEVELS, OLDEST = 200, 125
_METHOD = (
    "Odds ratios use one slide of each patient, chosen at random, and leave out missing values. Intervals are "
    "Woolf's, and Benjamini and Hochberg's procedure controls false discoveries. A link whose direction differs "
    "between the sides of the split is reversed if the ratio of its two odds ratios is a discovery, and otherwise "
    "only flipped, perhaps by chance."
)


class Associations(Analysis):
    title = "What goes with the attribute"

    cohort: CohortName = ""
    groups: Several[str] = ()
    """Each is set against the others. By default the first of two, or else all."""
    columns: Several[str] = ()
    age_column: str | None = None
    """A column of years, taken in bands of five."""
    label: str | None = None
    positive: str | None = None
    """A value of ``label``, whose odds ratio with the group is given at each site."""
    site_column: str = "site"

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if (self.label is None) != (self.positive is None):
            raise ValueError("Give 'label' and 'positive' together, such as diagnosis and melanoma")
        if not (self.columns or self.age_column or self.label):
            raise ValueError("Give 'columns', 'age_column', or 'label' with 'positive'")
        return self

    def check(self, study: Study) -> None:
        cohort = study.cohort(self.cohort)
        self._groups(study)
        for name in [*self.columns, *[self.site_column] * bool(self.label)]:
            if (count := cohort.labels(name).nunique()) > MAX_LEVELS:
                raise InputError(f"{name!r} has {count:,} values; the limit is {MAX_LEVELS}. Group them.")
        ages = numbers(cohort.column(self.age_column)) if self.age_column else pd.Series()
        if len(odd := ages[(ages < 0) | (ages > OLDEST)]):
            raise InputError(
                f"Line {odd.index[0]}: {odd.iloc[0]:g} is no age in years. Correct it, or empty the cell."
            )
        if self.label:
            self._disease(cohort)

    def run(self, study: Study, folder: Path) -> Outcome:
        cohort = study.cohort(self.cohort)
        groups, split = cohort.labels(study.attribute), cohort.table["split"]
        slides = cohort.table[(groups != "") & (split != "")].sort_values("slide")
        one = slides.sample(frac=1, random_state=study.seed).drop_duplicates("patient").index
        sides = (split.replace("val", "train") if (split == "test").any() else split)[one]

        def values(column: str) -> pd.Series:
            return cohort.labels(column)[one].mask(lambda cells: cells == "")

        columns = pd.DataFrame({cohort.column(name).name: values(name) for name in self.columns}, one)
        rows: list[Row] = [{"metric": "patients", "estimate": len(one), "patients": len(one)}]
        findings, blocks = list[str](), list[str | Picture | Table]()
        if self.age_column and (ages := numbers(cohort.column(self.age_column))[one]).notna().any():
            columns[ages.name] = age_bands(ages)
            blocks.append(age_picture(ages, groups[one], sides, AGE_STEP))
        for group in self._groups(study):
            member = groups[one] == group
            own, rare = level_rows(member, sides, columns)
            if own:
                finding, shown = level_section(results_table(own), group)
                findings, blocks = [*findings, finding], [*blocks, *shown]
            if rare:
                blocks.append(
                    f"Left out, with one group or under {FEWEST} patients on a side: {listing(rare, 20)}."
                )
            if self.label:
                disease, known = self._disease(cohort), values(self.label).dropna()
                if sites := site_rows(member, known == disease, values(self.site_column)[known.index]):
                    finding, drawn = site_section(results_table(sites), group, f"{known.name} “{disease}”")
                    findings, blocks = [*findings, finding], [*blocks, *drawn]
                own += [row | {"label": known.name, "class_name": disease} for row in sites]
            rows += [row | {"group": group} for row in own]
        return Outcome([row | {"condition": self.cohort} for row in rows], findings, blocks, [_METHOD])

    def _groups(self, study: Study) -> list[str]:
        known = sorted(set(study.cohort(self.cohort).labels(study.attribute)) - {""})
        if not 2 <= len(known) <= MAX_LEVELS:
            raise InputError(f"{study.attribute!r} needs 2 to {MAX_LEVELS} groups, and has {len(known):,}.")
        named = [find_value(name, known, "groups") for name in self.groups]
        return named or (known[:1] if len(known) == 2 else known)

    def _disease(self, cohort: Cohort) -> str:
        assert self.label and self.positive
        return find_value(self.positive, cohort.labels(self.label), "positive")
