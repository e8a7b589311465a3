"""Build a study's cohorts: read, split once, then curate, so that a patient is on one side in them all."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from cpath_race.artifacts import key
from cpath_race.cohorts import Cohort, Columns, Source, read_cohort
from cpath_race.cohorts.files import outline_files
from cpath_race.cohorts.splits import split_patients, whole_groups
from cpath_race.errors import InputError, suggestion
from cpath_race.studies.curation import Removal, apply_rule, same_size
from cpath_race.studies.entries import CohortEntry, Split


@dataclass(frozen=True)
class Curated:
    cohort: Cohort
    entry: CohortEntry
    root: str
    """The name of the cohort that has the table."""
    removals: list[Removal]

    @property
    def warnings(self) -> list[str]:
        return [text for removal in self.removals for text in removal.warnings]

    @cached_property
    def key(self) -> str:
        return key(self.cohort.table.sort_values("slide").to_csv(index=False), self.removals)

    @cached_property
    def sources(self) -> dict[str, Source]:
        outlines = outline_files(self.entry.outlines) if self.entry.outlines else {}
        return {
            source.id: source._replace(
                mpp=source.mpp or self.entry.slide_mpp, outlines=outlines.get(source.id)
            )
            for source in self.cohort.sources()
        }


def build_cohort(
    name: str, entry: CohortEntry, above: dict[str, Curated], attribute: str, seed: int
) -> Curated:
    for other in filter(None, (entry.parent, entry.same_size_as)):
        if other not in above:
            raise InputError(
                f"It is made from {other!r}, which must stand above it. {suggestion(other, above)}"
            )
    if entry.parent:
        cohort, root = above[entry.parent].cohort, above[entry.parent].root
    else:
        cohort, root = _read(entry, attribute, seed), name
    removals = []
    for rule in entry.rules:
        cohort, removal = apply_rule(cohort, rule, attribute, seed)
        removals.append(removal)
        if not len(cohort):
            raise InputError(" ".join([f"No slide is left by “{removal.rule}”.", *removal.warnings[:1]]))
    if entry.same_size_as:
        cohort, removal = same_size(
            cohort, above[entry.same_size_as].cohort, entry.same_size_as, attribute, seed
        )
        removals.append(removal)
    return Curated(cohort, entry, root, removals)


def _read(entry: CohortEntry, attribute: str, seed: int) -> Cohort:
    assert entry.table
    columns = Columns(entry.slide_column, entry.id_column, entry.patient_column, entry.slide_root)
    cohort = read_cohort(entry.table, columns)
    groups = cohort.labels(attribute)
    cohort = cohort.assign(**{str(groups.name): groups}, patient=cohort.patients)
    if "split" in cohort.table and cohort.table["split"].any():
        return cohort
    return cohort.assign(split=_split(cohort, entry.split, attribute, seed))


def _split(cohort: Cohort, shares: Split, attribute: str, seed: int) -> pd.Series:
    first, *others = (cohort.labels(column) for column in shares.by or [attribute])
    strata = first.str.cat(others, "\n") if others else first
    split = pd.Series("train", cohort.table.index, object)
    for side, share in (("test", shares.test), ("val", shares.val / (1 - shares.test))):
        if side == "test" and shares.keep_together:
            split[whole_groups(cohort.patients, cohort.labels(shares.keep_together), share, seed)] = side
        elif share:
            free = split == "train"
            drawn = split_patients(cohort.patients[free], strata[free], seed=seed, share=share)
            split[drawn.index[drawn != "train"]] = side
    return split
