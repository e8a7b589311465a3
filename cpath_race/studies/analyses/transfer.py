"""``transfer``: freeze the network of the disease or of the attribute, and retrain its last layer for the other."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from cpath_race.audits.transfer import DIRECT, TRANSFERRED, UNTUNED, new_head, transfer_rows
from cpath_race.inference.pooling import mean_features
from cpath_race.reports.transfer import transfer_blocks, transfer_findings
from cpath_race.stats.results import results_table
from cpath_race.studies.analysis import Outcome
from cpath_race.studies.ratios import AtRatios
from cpath_race.studies.samples import Member, ensemble_scores
from cpath_race.studies.study import Study
from cpath_race.training.task import Task

_METHOD = (
    "For transfer, one ensemble learnt the disease and one the attribute, from the same balanced samples. Each member "
    "was frozen, and its last layer refitted by logistic regression for the other task. The baseline is that "
    "regression on the untuned encoder's mean features. Held-out patients are weighted to a ratio of 1."
)
_LIMIT = (
    "Transfer shows that a network holds what another task needs, not that it uses it. Where the untuned encoder "
    "does as well, training did not put it there."
)


class Transfer(AtRatios):
    title = "What one task's network knows of the other"

    def training_ratios(self) -> Sequence[float]:
        return (1.0,)

    def run(self, study: Study, folder: Path) -> Outcome:
        sampler, held_out, pool = self.prepare(study)
        contrast = sampler.contrast
        positives = {contrast.label: contrast.classes[0], contrast.attribute: contrast.groups[0]}
        ensembles = {label: sampler.ensemble("1", label=label) for label in positives}

        def retrained(
            members: list[Member], vectors: Callable[[Member, Task], np.ndarray], label: str
        ) -> np.ndarray:
            heads = [
                new_head(
                    vectors(m, m.taught),
                    (m.taught.table[label] == positives[label]).to_numpy(),
                    vectors(m, held_out),
                )
                for m in members
            ]
            return np.mean(heads, axis=0)

        rows = []
        for label, other in zip(positives, reversed(positives), strict=True):
            scores = {
                DIRECT: ensemble_scores(ensembles[label], held_out, positives[label]),
                TRANSFERRED: retrained(ensembles[other], Member.vectors, label),
                UNTUNED: retrained(ensembles[other], _untuned, label),
            }
            truth, start = (
                (held_out.table[label] == positives[label]).to_numpy(),
                {"label": label, "source": other},
            )
            rows += [
                row | start | {"class_name": positives[label]}
                for row in transfer_rows(pool, truth, scores, study.seed)
            ]
        results = results_table(rows)
        return Outcome(
            rows, transfer_findings(results), transfer_blocks(results), [sampler.method(), _METHOD], [_LIMIT]
        )


def _untuned(_: Member, task: Task) -> np.ndarray:
    return mean_features(task.store, task.table["slide"].tolist())
