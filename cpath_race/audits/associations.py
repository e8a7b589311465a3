"""Which metadata go with a group, whether that holds from training to test, and whether it holds from site to site."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import chi2, false_discovery_control

from cpath_race.stats.comparison import DETECTED, INCONCLUSIVE, LEVEL
from cpath_race.stats.odds import LogOdds
from cpath_race.stats.results import NOT_ESTIMABLE, Row

FEWEST, AGE_STEP = 10, 5
SAME, FLIPPED, REVERSED = "same", "flipped", "reversed"


def age_bands(ages: pd.Series) -> pd.Series:
    """``40–44``, in order; missing where the age is."""
    starts = ages // AGE_STEP * AGE_STEP
    names = {start: f"{start:.0f}–{start + AGE_STEP - 1:.0f}" for start in sorted(starts.dropna().unique())}
    return starts.map(names).astype(pd.CategoricalDtype(list(names.values())))


def level_rows(member: pd.Series, sides: pd.Series, columns: pd.DataFrame) -> tuple[list[Row], list[str]]:
    """Each level against the column's others, on each side of the split; and the levels that were too rare.

    There is a row of input for each patient. Odds are those of being a ``member``; missing cells are NaN.
    """
    ratios, changes, rare, names = [], [], [], sorted(set(sides), key=lambda side: side != "train")
    for column, values in columns.items():
        parts = {side: values[(sides == side) & values.notna()] for side in names}
        for level in values.dropna().drop_duplicates().sort_values():
            start = {"column": column, "level": level}
            has = {side: own == level for side, own in parts.items()}
            if not all(_comparable(own, member[own.index]) for own in has.values()):
                rare.append(f"{column} {level}")
                continue
            odds = {
                side: LogOdds.of(own.to_numpy(), member[own.index].to_numpy()) for side, own in has.items()
            }
            ratios += [
                start
                | {"metric": "odds_ratio", "split": side, "patients": int(has[side].sum())}
                | one.columns()
                for side, one in odds.items()
            ]
            if len(odds) == 2:
                taught, tested = odds.values()
                turned = {
                    "metric": "odds_ratio_change",
                    "direction": FLIPPED if taught.value * tested.value < 0 else SAME,
                }
                changes.append(start | turned | tested.over(taught).columns())
    for row in _controlled(changes):
        if row["direction"] == FLIPPED and row["verdict"] == DETECTED:
            row["direction"] = REVERSED
    return [*_controlled(ratios), *changes], rare


def site_rows(member: pd.Series, diseased: pd.Series, sites: pd.Series) -> list[Row]:
    """Each site's odds ratio between group and disease, then Cochran's test of whether they differ."""
    rows, odds = [], []
    for site, own in diseased.groupby(sites):
        rows.append({"metric": "site_odds_ratio", "site": site, "patients": len(own)})
        if _comparable(own, member[own.index]):
            odds.append(LogOdds.of(own.to_numpy(), member[own.index].to_numpy()))
            rows[-1] |= odds[-1].columns()
        else:
            rows[-1] |= {
                "verdict": NOT_ESTIMABLE,
                "note": f"one group, or under {FEWEST} patients with or without it",
            }
    _controlled([row for row in rows if "p" in row])
    if len(odds) < 2:
        return rows
    values, variances = np.array(odds).T
    q = np.sum((values - np.average(values, weights=1 / variances)) ** 2 / variances)
    return rows + _controlled(
        [{"metric": "site_heterogeneity", "estimate": q, "p": chi2.sf(q, len(odds) - 1)}]
    )


def _comparable(has: pd.Series, member: pd.Series) -> bool:
    return min(has.sum(), (~has).sum()) >= FEWEST and member.nunique() == 2


def _controlled(rows: Sequence[Row]) -> list[Row]:
    """Benjamini and Hochberg's control of false discoveries, over one family."""
    for row, adjusted in zip(rows, false_discovery_control([row["p"] for row in rows]), strict=True):
        row |= {"p_adjusted": float(adjusted), "verdict": DETECTED if adjusted < LEVEL else INCONCLUSIVE}
    return list(rows)
