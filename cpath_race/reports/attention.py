"""The report's section on attention inside and outside regions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from cpath_race.errors import listing
from cpath_race.explain.heatmaps import Canvas, colour
from cpath_race.features import Bag
from cpath_race.reports.page import Picture, Table
from cpath_race.reports.style import PALETTE, figure, picture, short
from cpath_race.stats.comparison import DETECTED
from cpath_race.stats.results import with_interval

_INSIDE, _OUTSIDE = (213, 94, 0), (235, 235, 235)


class Example(NamedTuple):
    bag: Bag
    group: str
    inside: np.ndarray
    attention: np.ndarray


def attention_findings(results: pd.DataFrame, region: str, readable: set[str]) -> list[str]:
    """On one region in the first cohort."""
    cohort = results["condition"].iloc[0]
    tests = results.query(
        "condition == @cohort and phenotype == @region and metric == 'attention_difference'"
    )
    found = tests[tests["verdict"] == DETECTED].sort_values("estimate", ascending=False)
    if cohort not in readable:
        return []
    if not len(found):
        return [f"In “{cohort}”, {region} was not shown to draw more attention than the rest of the slide."]
    gaps = [f"{with_interval(row)} for group {row['group']}" for _, row in found.iterrows()]
    text = (
        f"In “{cohort}”, {region} draws more attention than the rest of the slide: on a scale from 0 to 1, "
    )
    rest = tests["group"][tests["verdict"] != DETECTED]
    return [
        f"{text}by {listing(gaps)}." + f" That was not shown for group {listing(rest)}." * bool(len(rest))
    ]


def attention_blocks(
    results: pd.DataFrame, medians: pd.DataFrame, region: str, examples: Sequence[Example]
) -> list[str | Picture | Table]:
    """``medians`` holds each slide's attention inside and outside ``region``."""
    tests = results[results["metric"] == "attention_difference"]
    groups = list(tests["group"].unique())
    lines = [
        [
            cohort,
            name,
            *(with_interval(row) + " *" * (row["verdict"] == DETECTED) for _, row in own.iterrows()),
        ]
        for (cohort, name), own in tests.groupby(["condition", "phenotype"], sort=False)
    ]
    caption = (
        "Attention inside each tissue less attention outside it, by group, with 95% intervals over patients. A star is "
        "beyond chance. “Not estimable” means that too few patients have enough of the tissue."
    )
    table = Table(pd.DataFrame(lines, columns=["Cohort", "Tissue", *groups]), caption)
    if not len(medians):
        return [f"No held-out slide has enough tiles of {region} to draw. Lower 'min_tiles'.", table]
    panels = [_panels(examples, region)] if examples else []
    return [*panels, _boxes(medians, tests[tests["phenotype"] == region], groups, region), table]


def _panels(examples: Sequence[Example], region: str) -> Picture:
    with figure(9.6, 0.4 + 2.55 * len(examples)) as drawn:
        grid = drawn.subplots(len(examples), 3, squeeze=False)
        for row, (bag, group, inside, attention) in zip(grid, examples, strict=True):
            canvas = Canvas(bag.backdrop, bag.boxes, 520)
            mask = canvas.overlay(inside.astype(float), np.where(inside[:, None], _INSIDE, _OUTSIDE))
            for axes, image in zip(
                row,
                (canvas.picture, mask, canvas.overlay(attention, colour(attention, "viridis"))),
                strict=True,
            ):
                axes.imshow(image)
                axes.set(xticks=[], yticks=[])
                axes.spines[:].set_visible(False)
            row[0].set_ylabel(f"Group {short(group, 18)}\n{short(bag.id, 24)}")
        for axes, title in zip(
            grid[0],
            ("Slide", f"Tiles labelled {short(region, 18)}", "Attention of the group's head"),
            strict=True,
        ):
            axes.set_title(title)
        drawn.colorbar(
            ScalarMappable(Normalize(0, 1), "viridis"), ax=grid[:, 2], shrink=0.5, label="Scaled attention"
        )
        names = listing(example.group for example in examples)
        return picture(
            drawn,
            "slides",
            f"A held-out slide of each group ({names}): the one with the median result, not the best.",
        )


def _boxes(medians: pd.DataFrame, tests: pd.DataFrame, groups: list[str], region: str) -> Picture:
    cohorts = list(tests["condition"].unique())
    with figure(min(3 + len(cohorts) * (0.6 + 0.8 * len(groups)), 14), 3.5) as drawn:
        panels = drawn.subplots(1, len(cohorts), sharey=True, squeeze=False)[0]
        for axes, cohort in zip(panels, cohorts, strict=True):
            patients = (
                medians[medians["condition"] == cohort]
                .groupby(["group", "patient"], as_index=False)[["inside", "outside"]]
                .mean()
            )
            for side, shift, face in (("inside", -0.18, PALETTE[1]), ("outside", 0.18, "#cfd4d9")):
                values = [patients[side][patients["group"] == group].to_numpy(float) for group in groups]
                axes.boxplot(
                    values, positions=np.arange(len(groups)) + shift, widths=0.3, patch_artist=True, manage_ticks=False,
                    boxprops={"facecolor": face}, medianprops={"color": "k"}, flierprops={"markersize": 3},
                    label=f"{side.capitalize()} {short(region, 18)}",
                )  # fmt: skip
            for group in tests[(tests["condition"] == cohort) & (tests["verdict"] == DETECTED)]["group"]:
                axes.text(groups.index(group), 1.02, "*", ha="center", fontsize=14)
            slant = 30 * any(len(group) > 8 for group in groups)
            axes.set_xticks(
                range(len(groups)),
                [short(group, 16) for group in groups],
                rotation=slant,
                ha="right" if slant else "center",
            )
            axes.set(title=short(cohort), ylim=(-0.03, 1.13), xlim=(-0.6, len(groups) - 0.4))
        panels[0].set_ylabel("Median attention")
        drawn.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
        return picture(
            drawn,
            "regions",
            f"Each held-out patient's attention inside and outside {region}. A star marks more inside, beyond chance.",
        )
