"""The report's section on occlusion maps."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cpath_race.errors import counted
from cpath_race.reports.intervals import interval_table
from cpath_race.reports.page import Picture, Table
from cpath_race.reports.style import figure, picture, short
from cpath_race.stats.comparison import DETECTED
from cpath_race.stats.results import with_interval

_COLUMNS = {
    "evidence_auc": "Evidence AUC",
    "map_share": "Share of the map",
    "area_share": "Share of the area",
    "enrichment": "Enrichment",
    "highlighted": "Maps that highlight it",
}


class Shown(NamedTuple):
    """A line of a figure."""

    title: str
    pixels: np.ndarray
    """[side, side, 3]"""
    maps: np.ndarray
    """[windows, side, side]"""
    regions: Mapping[str, np.ndarray]


def occlusion_findings(results: pd.DataFrame, label: str) -> list[str]:
    tests = results[results["metric"] == "evidence_auc"].dropna(subset="estimate")
    findings, others = [], []
    for region, rows in tests.groupby("region"):
        if not len(found := rows[rows["verdict"] == DETECTED]):
            others.append(f"“{region}”")
            continue
        best = found.loc[found["p"].idxmin()]
        same = (results["region"] == region) & (results["window"] == best["window"])
        shares = results[same].set_index("metric")["estimate"]
        findings.append(
            f"The model's evidence of {label} is concentrated in “{region}”. With a window of {best['window']:.0f} px "
            f"it holds {shares['map_share']:.0%} of the map on {shares['area_share']:.0%} of the area, and its "
            f"evidence follows the true {label} with AUC {with_interval(best)} in "
            f"{counted(best['patients'], 'held-out patient')}."
        )
    if others:
        findings.append(f"Evidence of {label} was not shown to be concentrated in {' or '.join(others)}.")
    elif tests.empty:
        findings.append("Too few held-out patients have a marked region to say where the evidence lies.")
    return findings


def region_table(results: pd.DataFrame) -> Table:
    rows = results[results["metric"].isin(_COLUMNS)].replace({"metric": _COLUMNS}).astype({"window": int})
    table = interval_table(rows, {"region": "Region", "window": "Window, px"}, "metric")
    return Table(
        table.assign(Verdict=rows["verdict"].dropna().tolist()),
        "Enrichment is a region's share of the absolute map over its share of the area, and it is highlighted where "
        "that is 2 or more. Both can be high from contrast alone, so the verdict rests on the evidence AUC.",
    )


def map_picture(
    lines: Sequence[Shown], windows: Sequence[int], name: str, caption: str, signed: bool = True
) -> Picture:
    """Each image beside its maps. The maps of one window share a scale."""
    with figure(2.3 * (len(windows) + 1) + 0.3, 2.3 * len(lines) + 1.1) as drawn:
        grid = drawn.subplots(len(lines), len(windows) + 1, squeeze=False)
        for row, line in zip(grid, lines, strict=True):
            _backdrop(row[0], line.pixels, line.regions)
            row[0].set_ylabel(short(line.title, 32), fontsize=9)
        for number, window in enumerate(windows):
            column = grid[:, number + 1]
            reach = max(float(np.quantile([abs(line.maps[number]) for line in lines], 0.998)), 1e-9)
            for axes, line in zip(column, lines, strict=True):
                _backdrop(axes, line.pixels.mean(axis=2), {})
                colours, low = ("RdBu_r", -reach) if signed else ("viridis", 0)
                painted = axes.imshow(line.maps[number], colours, vmin=low, vmax=reach, alpha=0.75)
            column[0].set_title(f"Window of {window} px", fontsize=10)
            bar = drawn.colorbar(painted, ax=column[-1], location="bottom", shrink=0.9, ticks=MaxNLocator(3))
            bar.ax.tick_params(labelsize=8)
        return picture(drawn, name, caption)


def _backdrop(axes: Axes, pixels: np.ndarray, regions: Mapping[str, np.ndarray]) -> None:
    axes.imshow(pixels, "gray")
    for mask in regions.values():
        if mask.min() < 0.5 < mask.max():
            axes.contour(mask, [0.5], colors="#00e5ff", linewidths=0.8)
    axes.set(xticks=[], yticks=[], frame_on=False)
