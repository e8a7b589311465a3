"""The report's section on learnt representations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cpath_race.reports.page import Picture, Table
from cpath_race.reports.style import PALETTE, figure, picture, short
from cpath_race.reports.underdiagnosis import with_quartiles
from cpath_race.stats.comparison import DETECTED


class Panel(NamedTuple):
    """One draw of patients, as the model of one training ratio sees them."""

    ratio: str
    points: np.ndarray
    cells: np.ndarray
    explained: np.ndarray


def representation_findings(results: pd.DataFrame, attribute: str, scale: str) -> list[str]:
    parts = []
    for ratio, rows in results[results["by"] == attribute].groupby("train_ratio", sort=False):
        of = rows.set_index("metric")
        verdict = (
            "beyond chance"
            if of["verdict"]["wasserstein_test"] == DETECTED
            else "not shown to be beyond chance"
        )
        parts.append(
            f"{of['estimate']['wasserstein_relative']:.2f} when trained at {scale} ratio {ratio} "
            f"({of['estimate']['wasserstein_relative_null']:.2f} shuffled; {verdict})"
        )
    where = "In the network's two main directions"
    return [f"{where}, the distance by {attribute}, in radii of the cloud, is {', and '.join(parts)}."]


def representation_blocks(
    results: pd.DataFrame, panels: Sequence[Panel], cells: Sequence[str], scale: str
) -> list[str | Picture | Table]:
    columns = min(len(panels), 3)
    lines = -(-len(panels) // columns)
    with figure(max(4.2 * columns, 6), 0.8 + 3.6 * lines) as drawn:
        for number, panel in enumerate(panels, 1):
            axes = drawn.add_subplot(lines, columns, number)
            for cell, name in enumerate(cells):
                colour = PALETTE[cell // 2]
                look = {
                    "marker": "o^"[cell // 2],
                    "edgecolors": colour,
                    "facecolors": "none" if cell % 2 else colour,
                }
                axes.scatter(*panel.points[panel.cells == cell].T, s=42, label=f" {short(name, 40)}", **look)  # type: ignore[arg-type,misc]
            axes.set_aspect("equal", "datalim")
            axes.set(xlabel=f"PC 1 ({panel.explained[0]:.0%})", ylabel=f"PC 2 ({panel.explained[1]:.0%})")
            axes.set_title(f"Trained at {scale} ratio {panel.ratio}")
        drawn.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
        shown = picture(
            drawn, "representation", "Held-out patients in the most typical draw. Filled marks are diseased."
        )
    table = []
    for (ratio, by), rows in results.groupby(["train_ratio", "by"], sort=False):
        *medians, test = (row for _, row in rows.iterrows())
        table.append([ratio, by, *map(with_quartiles, medians), f"{test['p_adjusted']:.3f}", test["verdict"]])
    header = [
        "Trained at",
        "Distance by",
        "Wasserstein",
        "In radii",
        "In radii, shuffled",
        "Adjusted p",
        "Separation is",
    ]
    caption = "Medians over the draws, with quartiles. Raw distances cannot be compared between networks; radii can."
    return [shown, Table(pd.DataFrame(table, columns=header), caption)]
