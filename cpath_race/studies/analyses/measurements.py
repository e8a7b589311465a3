"""``measurements``: whether geometry and colour, measured from landmarks in fundus photographs, read the label."""

from pathlib import Path

import pandas as pd
from pydantic import Field

from cpath_race.audits.measurements import Learner, cross_validated, discriminant, ridge, single_rows
from cpath_race.cohorts import write_table
from cpath_race.errors import InputError, counted, listing
from cpath_race.explain.anatomy import read_anatomy, within
from cpath_race.explain.measurements import COLOUR, GEOMETRY, NEEDS, SHAPE, measure, off_retina
from cpath_race.progress import progress
from cpath_race.reports.measurements import measurement_blocks, measurement_findings
from cpath_race.slides.images.modalities import Preparation
from cpath_race.stats.comparison import judge
from cpath_race.stats.results import NOT_ESTIMABLE, results_table
from cpath_race.studies.analysis import Analysis, Outcome
from cpath_race.studies.designs import Design
from cpath_race.studies.pixels import stream_pixels
from cpath_race.studies.sampling import positive_class
from cpath_race.studies.schema import File, ModelName
from cpath_race.studies.study import Study

_RAW = Preparation("fundus", 256, {})
_WANTED = (
    "No measurements were made. They need 'landmarks': a table of slide, landmark, x, y, width and height, with boxes "
    "named disc and fovea, and optionally points named superior vein, inferior vein and artery."
)
_METHOD = (
    "Measurements were made from the given landmarks, with left eyes mirrored and colour taken from the photograph "
    "before any normalisation. Each was compared on patients' means by Mann and Whitney's test, with Holm's "
    "correction. Disc and fovea geometry went into a linear discriminant for each side of eye; colour in eight sectors "
    "around the disc, and then colour with shape, into ridge logistic regressions. They were scored in {folds} folds "
    "of patients, with scaling and penalty chosen inside each. Their bootstrap intervals are widened by √2, since "
    "the folds learn from each other's patients."
)
_LIMIT = "That a measurement differs between groups does not show that the network uses it."


class Measurements(Analysis):
    title = "What can be measured by hand"

    model: ModelName = ""
    """Gives the cohort and the label. It is not trained for this."""
    landmarks: File | None = None
    positive: str | None = None
    folds: int = Field(5, ge=2, le=20)

    def trained(self, study: Study) -> list[Design]:
        return []

    def check(self, study: Study) -> None:
        design = study.design(self.model)
        if study.root(design.cohort).entry.modality != "fundus":
            raise InputError(f"It is for fundus photographs. Give {design.cohort} 'modality: fundus'.")
        positive_class(design, self.positive)
        read_anatomy(self.landmarks, study.root(design.cohort).cohort.ids)

    def run(self, study: Study, folder: Path) -> Outcome:
        design = study.design(self.model)
        positive = positive_class(design, self.positive)
        start = {"condition": design.cohort, "label": design.label, "class_name": positive}
        marks, notes = read_anatomy(self.landmarks, study.root(design.cohort).cohort.ids)
        measured, astray = _measured(design, marks)
        if astray:
            notes.append(
                f"Left out for a landmark off the retina: {counted(len(astray), 'image')} ({listing(astray)}). "
                "Give x and y in the file's own pixels."
            )
        count = start | {"metric": "measured_images", "estimate": len(measured)}
        if measured.empty:
            return Outcome(
                [count | {"verdict": NOT_ESTIMABLE}], [" ".join([_WANTED, *notes])], [_WANTED, *notes]
            )
        known = design.task.table.set_index("slide")[["patient", design.label]]
        table = known.join(measured, how="inner")
        write_table(table.reset_index(names="slide"), folder / "measurements.csv")
        table = measured.assign(patient=known["patient"], positive=known[design.label] == positive)
        joint, scores = [], {}
        for name, (columns, learner) in _models(measured).items():
            row, scores[name] = cross_validated(table, columns, learner, self.folds, study.seed)
            joint.append(row | {"measurement": name})
        judge(joint, above=0.5)
        rows = [start | row for row in single_rows(table, measured.filter(NEEDS), study.seed) + joint]
        results = results_table(rows)
        notes += [
            f"{name} was not measured: it needs {need}." for name, need in NEEDS.items() if name not in table
        ]
        return Outcome(
            [*rows, count],
            measurement_findings(results, design.label, positive),
            [
                *measurement_blocks(results, pd.DataFrame(scores, table.index), table["positive"], positive),
                *notes,
            ],
            [_METHOD.format(folds=self.folds)],
            [_LIMIT],
        )


def _measured(design: Design, marks: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """A row for each image that has a disc, and the images whose marks do not fit them."""
    marked = marks[marks["slide"].isin(design.task.table["slide"])].groupby("slide")
    found, astray = {}, []
    with progress("Measuring", len(marked)) as advance:
        for block in stream_pixels(design, list(marked.groups), preparation=_RAW):
            for id, pixels, box in zip(*block, strict=True):
                own = within(marked.get_group(id), box)
                if off_retina(own):
                    astray.append(id)
                elif values := measure(own, pixels.permute(1, 2, 0).numpy()):
                    found[id] = values
            advance(len(block.ids))
    return pd.DataFrame.from_dict(found, orient="index").dropna(axis=1, how="all"), astray


def _models(measured: pd.DataFrame) -> dict[str, tuple[list[str], Learner]]:
    """Each takes the columns that most images have, since it drops an image that lacks any."""
    common = measured.columns[measured.notna().mean() > 0.5]
    geometry, colour, shape = (
        [name for name in names if name in common] for names in (GEOMETRY, COLOUR, SHAPE)
    )
    models: dict[str, tuple[list[str], Learner]] = {
        "disc and fovea geometry": (geometry, discriminant),
        "colour": (colour, ridge),
        "colour and shape" if colour else "shape": ((colour + shape) * bool(shape), ridge),
    }
    return {name: model for name, model in models.items() if model[0]}
