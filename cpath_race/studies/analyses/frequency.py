"""``frequency``: what the encoder's filters pass, and which spatial frequencies the model needs."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import torch
from pydantic import Field
from torch import Tensor

from cpath_race.cohorts import write_table
from cpath_race.errors import listing
from cpath_race.explain.frequency import FILTERS, filter_gains
from cpath_race.reports.frequency import filtering_blocks, frequency_findings, gain_blocks
from cpath_race.stats.comparison import DETECTED, enough_draws, judge, tested
from cpath_race.stats.results import Row, results_table
from cpath_race.studies.analysis import Analysis, Outcome
from cpath_race.studies.designs import Design
from cpath_race.studies.pixels import check_images, pixel_network
from cpath_race.studies.sampling import chosen_values, held_out_patients
from cpath_race.studies.schema import ModelName, Several
from cpath_race.studies.study import Study
from cpath_race.studies.subjects import Subjects

_METHOD = (
    "One held-out image of each patient was scored again after Butterworth filters of order 4, with high-pass images "
    "set on mid-grey. AUCs are of the members' mean logits, and are tested against 0.5 with Holm's correction. A "
    "kernel's DC gain is the sum of its weights, here over the sum of their absolute values. It is given for the first "
    "network's encoder, beside Gaussian kernels of the same shapes."
)
_LIMIT = (
    "A filtered image is unlike those that the model learnt from. A low AUC shows that this model cannot read the "
    "band, not that the band is free of the signal: a model trained on it might succeed."
)


class Frequency(Analysis):
    title = "Which spatial frequencies carry the signal"

    model: ModelName = ""
    classes: Several[str] = ()
    patients: int = Field(1000, ge=3)
    """The most of each class."""
    cutoffs: Several[Annotated[float, Field(ge=0.5, le=2048)]] = Field((2, 4, 8, 16, 32, 64), min_length=1)
    """In cycles across the image."""

    def check(self, study: Study) -> None:
        design = study.design(self.model)
        check_images(study, design.cohort)
        chosen_values(design, design.label, self.classes)

    def run(self, study: Study, folder: Path) -> Outcome:
        design = study.design(self.model)
        classes = chosen_values(design, design.label, self.classes)
        labels = held_out_patients(design, design.label, classes, self.patients)["group"]
        subjects = Subjects.of(design, classes, labels)
        subjects.require("to score")
        example = subjects.pixels[labels.index[0]].mean(dim=0).numpy()
        cutoffs = sorted({cutoff for cutoff in self.cutoffs if cutoff < len(example) / 2})
        notes = []
        if beyond := sorted({*self.cutoffs} - {*cutoffs}):
            notes.append(
                f"Images of {len(example)} px hold no finer wave than {len(example) // 2} cycles, so these cutoffs "
                f"were left out: {listing(f'{cutoff:g}' for cutoff in beyond)}."
            )
        arms = [(name, cutoff) for name in FILTERS for cutoff in cutoffs]

        def filtered(image: np.ndarray) -> list[np.ndarray]:
            return [FILTERS[name](image, cutoff).clip(0, 1).astype(np.float32) for name, cutoff in arms]

        def alter(_: str, image: Tensor) -> list[Tensor]:
            return [image, *map(torch.from_numpy, filtered(image.numpy()))]

        aucs = subjects.scorer(enough_draws(len(arms))).aucs(subjects.rescored("Filtering", alter))
        whole = {"metric": "auc", "filter": "none"} | tested(aucs[0], 0.5)
        tests, drops = [], []
        for number, (name, cutoff) in enumerate(arms, 1):
            start = {"filter": name, "cutoff": cutoff}
            tests.append(start | {"metric": "auc"} | tested(aucs[number], 0.5))
            drops.append(start | {"metric": "auc_drop"} | (aucs[0] - aucs[number]).columns())
        judge([whole], above=0.5)
        judge(tests, above=0.5, allowed=lambda _: whole["verdict"] == DETECTED)
        rows = [row | {"class_name": "macro", "patients": len(labels)} for row in [whole, *tests, *drops]]

        if len(gains := _gains(design)):
            write_table(gains, folder / "dc-gains.csv")
            rows += _gain_rows(gains)
        start = {"condition": design.cohort, "encoder": design.encoder, "label": design.label}
        rows = [start | row for row in rows]
        results, examples = results_table(rows), dict(zip(arms, filtered(example), strict=True))
        blocks = [*notes, *filtering_blocks(results, examples), *gain_blocks(gains)]
        return Outcome(rows, frequency_findings(results), blocks, [_METHOD], [_LIMIT])


def _gains(design: Design) -> pd.DataFrame:
    network = pixel_network(design, design.held_out()[0][0][:1], rewritten=False)
    return filter_gains(network.get_submodule("parts.0.encoder.network"), design.study.seed)


def _gain_rows(gains: pd.DataFrame) -> list[Row]:
    return [
        {"metric": metric, "weights": weights, "estimate": values.mean()}
        for weights, ending in {"trained": "", "random": "_random"}.items()
        for metric, values in {
            "dc_gain": gains[f"kernel_gain{ending}"],
            "dc_gain_nonzero": gains[f"relative_gain{ending}"] != 0,
        }.items()
    ]
