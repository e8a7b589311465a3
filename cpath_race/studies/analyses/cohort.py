"""``cohort``: who is in each cohort, what curation removed, and what goes with which group."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator

from cpath_race.audits.composition import association_rows, diagnosis_categories, group_rows, population_rows
from cpath_race.cohorts import write_table
from cpath_race.cohorts.values import fold
from cpath_race.errors import InputError, listing, suggestion
from cpath_race.reports.composition import composition_blocks, composition_findings
from cpath_race.stats.comparison import judge
from cpath_race.stats.results import Row, results_table
from cpath_race.studies.analysis import Analysis, Outcome
from cpath_race.studies.schema import CohortNames, Several
from cpath_race.studies.study import Study

_METHOD = (
    "Each group's share of patients with a diagnosis or other value is compared with the other groups' by Fisher's "
    "exact test, with Holm's correction over all values, groups and cohorts, and Newcombe's interval. A patient "
    "counts once, however many slides they have."
)


class Cohort(Analysis):
    title = "Who is in the cohort"
    background = True

    cohorts: CohortNames = ()
    diagnosis: str | None = None
    """A column whose ICD-10 codes are counted by category."""
    columns: Several[str] = ()
    populations: dict[str, dict[str, Annotated[float, Field(ge=0, le=100)]]] = Field(default_factory=dict)
    """Each group's percentage of other populations."""

    @field_validator("populations")
    @classmethod
    def _are_percentages(cls, populations: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
        for name, shares in populations.items():
            if sum(shares.values()) <= 1.05:
                raise ValueError(
                    f"The shares of {name} add up to {sum(shares.values()):g}. Give them in percent"
                )
        return populations

    def check(self, study: Study) -> None:
        groups = {group for name in self.cohorts for group in study.cohort(name).labels(study.attribute)} - {
            ""
        }
        if not (study.cohort(self.cohorts[0]).labels(study.attribute) != "").any():
            raise InputError(f"No slide of {self.cohorts[0]} has a value for {study.attribute!r}.")
        for column in self._columns():
            study.cohort(self.cohorts[0]).column(column)
        for name, shares in self.populations.items():
            if not {*map(fold, shares)} & {*map(fold, groups)}:
                hint = suggestion(next(iter(shares)), sorted(groups))
                raise InputError(f"None of {name}'s groups ({listing(shares)}) is in the table. {hint}")

    def run(self, study: Study, folder: Path) -> Outcome:
        rows = [{"condition": name} | row for name in self.cohorts for row in self._rows(study, name)]
        tests = [row for row in rows if row["metric"] == "excess_share"]
        judge(tests, above=0)
        rows += population_rows(self.populations, [row["group"] for row in rows if "group" in row])
        whole = study.root(self.cohorts[0])
        slides = whole.cohort.table[["slide", "patient", "split"]]
        kept = [name for name in self.cohorts if study.root(name) is whole]
        members = {f"in_{name}": slides["slide"].isin(study.cohort(name).ids) for name in kept}
        write_table(slides.assign(**members), folder / "members.csv")
        results = results_table(rows)
        findings, blocks = (
            composition_findings(results, study.attribute),
            composition_blocks(results, study.attribute),
        )
        return Outcome(rows, findings, blocks, [_METHOD] * bool(tests))

    def _columns(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.diagnosis, *self.columns])))

    def _rows(self, study: Study, name: str) -> list[Row]:
        cohort = study.cohort(name)
        groups = cohort.labels(study.attribute)
        rows = group_rows(cohort.patients, groups)
        rows += [
            {
                "metric": "slides_removed",
                "rule": removal.rule,
                "estimate": removal.slides,
                "patients": removal.patients,
            }
            for removal in study.cohorts[name].removals
        ]
        for column in self._columns():
            try:
                values = cohort.labels(column)
            except InputError:  # an outside cohort's table need not have every column
                continue
            values = diagnosis_categories(values) if column == self.diagnosis else values
            rows += [row | {"column": column} for row in association_rows(cohort.patients, groups, values)]
        return rows
