"""``balancing``: the share of a model's AUC that each concept explains, and all of them together."""

from pathlib import Path

import pandas as pd

from cpath_race.audits.balancing import Scored, balancing_rows, no_share
from cpath_race.cohorts.tables import find_column
from cpath_race.cohorts.values import categories, is_missing, numbers
from cpath_race.errors import InputError
from cpath_race.reports.balancing import balancing_blocks, balancing_finding
from cpath_race.stats.intervals import Effort
from cpath_race.stats.results import results_table
from cpath_race.studies.analysis import Outcome
from cpath_race.studies.concepts import ConceptAnalysis
from cpath_race.studies.models import predictions, seed_scores
from cpath_race.studies.schema import Several
from cpath_race.studies.study import Study

MAX_VALUES = 50
_METHOD = (
    "To balance on a concept, each held-out image is weighted by the inverse of the chance of its own class, from an "
    "unpenalised logistic regression on the concept (on a spline of a number). Scores are unchanged. The share "
    "explained is the fall in AUC over the AUC's excess over 0.5. The regression is fitted again in every draw of "
    "the patient bootstrap, and the tests have Holm's correction."
)
_LIMIT = (
    "Shares from balancing are not causes: balancing on one concept also removes whatever goes with it. They do not "
    "add up, and may lie outside 0 to 1. Random errors in a concept's labels make its share too small. Errors that "
    "follow the class, which a forest on the model's own features can make, make it too large. The intervals "
    "allow for neither."
)


class Balancing(ConceptAnalysis):
    title = "How much each concept explains"

    concepts: Several[str] | None = None
    """By default all."""
    columns: Several[str] = ()
    """Columns of the cohort to balance on as well, such as age."""

    def check(self, study: Study) -> None:
        super().check(study)
        cohort, names = study.cohort(study.design(self.model).cohort), self.spelt(study, self.concepts)
        for name in self.columns:
            if (values := _covariate(cohort.column(name))).name in names:
                raise InputError(f"{name!r} is both a concept and a column. Rename one of them.")
            if values.dtype == object and values.nunique() > MAX_VALUES:
                raise InputError(
                    f"{name!r} has {values.nunique():,} values that are not all numbers; the limit is {MAX_VALUES}. "
                    "Group them, or correct the cells that are not numbers."
                )

    def run(self, study: Study, folder: Path) -> Outcome:
        design, names = study.design(self.model), self.spelt(study, self.concepts)
        table, unlearnt, cautions = predictions(design), self.unlearnt(study), self.cautions(study)
        concepts = self.labels(study, table["slide"]).filter(names)
        for column in (find_column(table, name) for name in self.columns):
            concepts[column] = _covariate(table[column])
        waiting = [no_share(unlearnt[name]) | {"concept": name} for name in names if name in unlearnt]

        rows, findings, blocks, classes = [], [], [], design.task.classes
        seeds, effort = design.entry.training.seeds, Effort(seed=study.seed)
        for k, name in enumerate(classes[:1] if len(classes) == 2 else classes):  # two classes have one AUC
            scores, positive = table[f"p_{name}"].to_numpy(), (table[design.label] == name).to_numpy()
            replicates = dict(zip(seeds, seed_scores(design)[..., k], strict=True)) if len(seeds) > 1 else {}
            scored = Scored(scores, positive, table["patient"].to_numpy(), effort, replicates)
            start = {
                "condition": design.cohort,
                "encoder": design.encoder,
                "class_name": name,
                "label": design.label,
            }
            rows += (own := [start | row for row in [*balancing_rows(scored, concepts, cautions), *waiting]])
            if len(own) > 1:
                subject = design.label if len(classes) == 2 else f"{design.label} {name}"
                findings.append(balancing_finding(results_table(own), subject))
                blocks += balancing_blocks(results_table(own), subject)
        nothing = "There is nothing to balance on yet. Label a concept, or name some 'columns'."
        return Outcome(rows, findings, blocks or [nothing], [_METHOD], [_LIMIT])


def _covariate(column: pd.Series) -> pd.Series:
    """Numbers where every cell is one, and otherwise categories."""
    known = column[~is_missing(column)]
    numeric = pd.to_numeric(known.str.replace(",", "."), errors="coerce").notna().all()
    return numbers(column) if numeric else categories(column)
