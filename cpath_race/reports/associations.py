"""The report's section on metadata that go with the attribute."""

import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator, NullFormatter

from cpath_race.errors import listing
from cpath_race.reports.intervals import draw_intervals
from cpath_race.reports.page import Picture, Table
from cpath_race.reports.style import figure, picture, short
from cpath_race.stats.comparison import DETECTED
from cpath_race.stats.results import with_interval

_MOST_LINES, _MOST_NAMED = 50, 5


def level_section(results: pd.DataFrame, group: str) -> tuple[str, list[Picture | Table]]:
    """The finding and the blocks for one group's odds ratios."""
    results = results.assign(name=results["column"] + " " + results["level"])
    ratios, changes = (results[results["metric"] == metric] for metric in ("odds_ratio", "odds_ratio_change"))
    turned = {
        row["name"]: row["direction"] for row in changes.to_dict("records") if row["direction"] != "same"
    }
    lines, steady = [], {}
    for name, own in ratios.groupby("name", sort=False):
        cells = {
            row["split"]: with_interval(row) + " *" * (row["verdict"] == DETECTED)
            for _, row in own.iterrows()
        }
        lines.append({"Level": name} | cells | {"Direction": turned.get(name, "")})
        if (own["verdict"] == DETECTED).all() and name not in turned:
            steady[f"{name} ({' and '.join(own['estimate'].map('{:.2f}'.format))})"] = own["p"].max()
    sides = " and ".join(ratios["split"].unique())
    strongest = listing(sorted(steady, key=steady.__getitem__), _MOST_NAMED)
    finding = (
        f"In {sides}, the odds of being {group} differ with {strongest}."
        if steady
        else f"No metadata level was shown to go with being {group} in {'both ' * bool(len(changes))}{sides}."
    )
    if reversals := [name for name in turned if turned[name] == "reversed"]:
        finding += f" The link reverses between them for {listing(reversals, _MOST_NAMED)}."
    caption = f"Odds ratios for being {group}, each level against the column's others."
    shown = ratios[ratios["name"].isin(ratios.groupby("name")["p"].min().nsmallest(_MOST_LINES).index)]
    return finding, [
        _odds(shown, "name", "split", f"levels-{group}", caption),
        Table(pd.DataFrame(lines), f"{caption} A star marks a discovery at a false-discovery rate of 5%."),
    ]


def site_section(results: pd.DataFrame, group: str, disease: str) -> tuple[str, list[str | Picture]]:
    sites = results[results["metric"] == "site_odds_ratio"]
    known, small = sites.dropna(subset="estimate"), sites[sites["estimate"].isna()]
    notes = (
        [f"No odds ratio for {listing(small['site'], 20)}: {small['note'].iloc[0]}."] if len(small) else []
    )
    subject = f"The odds ratio between being {group} and {disease}"
    if not len(known):
        return f"{subject} cannot be given for any site.", [*notes]
    if len(known) == 1:
        finding = f"{subject} is {with_interval(known.iloc[0])} at {known['site'].iloc[0]}."
    else:
        differ = (
            "more than chance explains" if results["verdict"].iloc[-1] == DETECTED else "which may be chance"
        )
        span = f"{known['estimate'].min():.2f} to {known['estimate'].max():.2f}"
        finding = f"{subject} runs from {span} over {len(known)} sites, {differ}."
    shown = known.nlargest(_MOST_LINES, "patients").sort_values("estimate")
    return finding, [_odds(shown, "site", None, f"sites-{group}", f"{subject}, at each site."), *notes]


def age_picture(ages: pd.Series, groups: pd.Series, sides: pd.Series, step: int) -> Picture:
    edges, names = np.arange(ages.min() // step * step, ages.max() + step + 1, step), sorted(set(sides))
    with figure(4.6 * len(names) + 1, 3) as drawn:
        grid = drawn.subplots(1, len(names), squeeze=False)[0]
        for axes, side in zip(grid, sorted(names, key=lambda side: side != "train"), strict=True):
            for group, own in ages.groupby(groups):
                counts = np.histogram(own[sides == side].dropna(), edges)[0]
                axes.plot(
                    edges.repeat(2), np.pad(counts.repeat(2), 1), linewidth=1.8, label=f" {short(group)}"
                )
            axes.set(title=side, xlabel="Age", ylabel="Patients")
        drawn.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
        return picture(drawn, "ages", "Each group's ages, on each side of the split.")


def _odds(rows: pd.DataFrame, down: str, hue: str | None, name: str, caption: str) -> Picture:
    with figure(8, 1.2 + 0.3 * rows[down].nunique()) as drawn:
        draw_intervals(axes := drawn.subplots(), rows, down, hue, null=1)
        axes.set(xscale="log", xlabel="Odds ratio")
        axes.xaxis.set(
            major_locator=LogLocator(2), major_formatter="{x:.3g}", minor_formatter=NullFormatter()
        )
        if hue:
            drawn.legend(loc="outside right upper")
        return picture(drawn, name, f"{caption} Lines are 95% intervals.")
