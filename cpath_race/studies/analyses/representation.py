"""``representation``: the distance between groups, and between classes, in what the last layer reads."""

from collections.abc import Sequence
from math import inf
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import Field

from cpath_race.audits.representation import separation
from cpath_race.reports.representation import Panel, representation_blocks, representation_findings
from cpath_race.stats.comparison import judge
from cpath_race.stats.metrics import auc
from cpath_race.stats.results import results_table
from cpath_race.studies.analysis import Outcome
from cpath_race.studies.ratios import AtRatios, Ratio
from cpath_race.studies.samples import Sampler
from cpath_race.studies.schema import Several
from cpath_race.studies.study import Study

_LIMIT = (
    "Two principal components show what dominates. A network can hold, and use, an attribute outside them."
)


class Representation(AtRatios):
    title = "What the network's features are organised by"

    ratios: Several[Ratio] = Field((1.0, inf), min_length=1, max_length=12)
    per_cell: int = Field(7, ge=2, le=40)
    """Held-out patients of each cell in a draw."""
    draws: int = Field(1000, ge=10, le=20_000)

    def training_ratios(self) -> Sequence[float]:
        return self.ratios

    def check_held_out(self, sampler: Sampler, table: pd.DataFrame) -> None:
        remedy = "Lower 'per_cell', or hold out more patients."
        sampler.contrast.require(table, np.full(4, self.per_cell), "held-out slides", "A draw", remedy)

    def run(self, study: Study, folder: Path) -> Outcome:
        sampler, held_out, pool = self.prepare(study)
        contrast, rows, panels = sampler.contrast, [], []
        for name, ratio in sampler.ratios.items():
            members, ones = sampler.ensemble(name), np.ones((1, len(pool.cells)))
            aucs = [
                pool.at_ratio(auc(m.scores(held_out, contrast.classes[0]), pool.diseased), ratio)(ones)[0]
                for m in members
            ]
            median = members[np.argsort(aucs, kind="stable")[(len(members) - 1) // 2]]
            both, typical = separation(pool, median.vectors(held_out), self.per_cell, self.draws, study.seed)
            for by, own in zip((contrast.attribute, contrast.label), both, strict=True):
                rows += [
                    {"condition": f"trained at {name}", "train_ratio": name, "by": by} | row for row in own
                ]
            panels.append(Panel(name, typical.points, typical.cells, typical.explained))
        judge([row for row in rows if "p" in row])
        results = results_table(rows)
        method = (
            "For representations, the member with the median AUC at its own ratio stands for each ensemble. In each of "
            f"{self.draws:,} draws, {self.per_cell} held-out patients a cell were projected on two principal "
            "components, and the exact Wasserstein-1 distance was divided by the cloud's root-mean-square radius. The "
            "test takes up to 40 patients a cell, and shuffles group within class, or class within group, 999 times."
        )
        return Outcome(
            [row | {"label": contrast.label, "attribute": contrast.attribute} for row in rows],
            representation_findings(results, contrast.attribute, self.scale),
            representation_blocks(results, panels, contrast.names, self.scale),
            [sampler.method(), method],
            [_LIMIT],
        )
