"""``agreement``: whether models that see the images prepared in different ways make the same calls."""

from pathlib import Path

import pandas as pd

from cpath_race.audits.agreement import agreement_rows
from cpath_race.cohorts import write_table
from cpath_race.cohorts.values import fold
from cpath_race.errors import InputError, counted, listing
from cpath_race.reports.agreement import agreement_blocks, agreement_findings
from cpath_race.stats.results import results_table
from cpath_race.studies.analysis import Analysis, Outcome
from cpath_race.studies.designs import Design
from cpath_race.studies.models import predictions
from cpath_race.studies.sampling import positive_class
from cpath_race.studies.schema import ModelNames
from cpath_race.studies.study import Study

MAX_PIPELINES = 12
_METHOD = (
    "Pipelines were compared on the held-out images that all of them scored. Jaccard's index is the number of images "
    "that both call positive over the number that either does. Cohen's kappa corrects agreement for chance."
)
_LIMIT = (
    "Each pipeline has its own trained model, so some disagreement is the luck of training. Two accurate models agree "
    "because both are right, whatever they look at."
)


class Agreement(Analysis):
    title = "Agreement between pipelines"

    models: ModelNames = ()
    """Each of their cohorts and encoders is a pipeline."""
    positive: str | None = None

    def check(self, study: Study) -> None:
        designs = study.designs(*self.models)
        if not 2 <= len(designs) <= MAX_PIPELINES:
            raise InputError(
                f"It compares 2 to {MAX_PIPELINES} pipelines, and its models have {len(designs)}. "
                "Each cohort and encoder of a model is one."
            )
        if len(labels := {design.label for design in designs}) > 1:
            raise InputError(f"Its models read {listing(sorted(labels))}. Name 'models' that share a label.")
        positive_class(designs[0], self.positive)

    def run(self, study: Study, folder: Path) -> Outcome:
        designs = study.designs(*self.models)
        positive = positive_class(designs[0], self.positive)
        tables = [predictions(design).set_index("slide") for design in designs]
        every = pd.concat([table["predicted"] for table in tables], axis=1, keys=_names(designs), sort=True)
        if (shared := every.dropna()).empty:
            raise InputError(
                "No image is held out in every pipeline. Give their cohorts one table and one split."
            )
        patients = tables[0]["patient"][shared.index]
        write_table(shared.reset_index(), folder / "calls.csv")
        calls = shared.map(fold) == fold(positive)
        start = {"class_name": positive, "label": designs[0].label}
        rows = [start | row for row in agreement_rows(calls, patients, study.seed)]
        results, lost = results_table(rows), len(every) - len(shared)
        note = f"Left out, as not every pipeline scored them: {counted(lost, 'image')}."
        blocks = [*agreement_blocks(results, positive), *[note] * bool(lost)]
        return Outcome(rows, agreement_findings(results), blocks, [_METHOD], [_LIMIT])


def _names(designs: list[Design]) -> list[str]:
    """The fewest parts that tell the pipelines apart."""
    for parts in (("cohort",), ("encoder",), ("model",), ("cohort", "encoder")):
        names = [", ".join(getattr(design, part) for part in parts) for design in designs]
        if len(set(names)) == len(names):
            return names
    return [str(design) for design in designs]
