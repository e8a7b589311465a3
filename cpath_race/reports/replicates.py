"""Each replicate's ROC curve, and the sites on each side of the split."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cpath_race.errors import listing
from cpath_race.reports.page import Picture, Table
from cpath_race.reports.style import figure, picture, short
from cpath_race.stats.metrics import auc, roc_curve
from cpath_race.stats.performance import estimable
from cpath_race.stats.predictions import Predictions

_MOST_PANELS, _MOST_NAMED, _MOST_SITES = 4, 10, 60


def replicate_curves(
    model: str, held_out: Predictions, scores: np.ndarray, seeds: Sequence[int]
) -> list[Picture]:
    """``scores`` is [seeds, slides, K]. One seed has no picture, being the ensemble."""
    classes = estimable(held_out)[: 1 if len(held_out.classes) == 2 else _MOST_PANELS]
    if len(seeds) < 2 or not classes:
        return []
    with figure(4.4 * len(classes) ** 0.75, 4.3) as drawn:
        for axes, k in zip(drawn.subplots(1, len(classes), squeeze=False)[0], classes, strict=True):
            positive, aucs = held_out.labels == k, []
            for seed, own in zip(seeds, scores[..., k], strict=True):
                aucs.append(auc(own, positive)(np.ones((1, len(own))))[0])
                axes.plot(*roc_curve(own, positive), linewidth=1.1, label=f"Seed {seed}: {aucs[-1]:.3f}")
            axes.plot([0, 1], [0, 1], color="#9aa5b1", linestyle=":")
            title = f"{short(held_out.classes[k], 14)}: {np.mean(aucs):.3f} ± {np.std(aucs, ddof=1):.3f}"
            axes.set(xlabel="False positive rate", ylabel="True positive rate", title=title, aspect="equal")
            if len(seeds) <= _MOST_NAMED:
                axes.legend(loc="lower right", fontsize=8)
        caption = "Each replicate on the held-out slides, with the mean and standard deviation of their AUCs."
        return [picture(drawn, f"{model}-replicates", caption)]


def site_table(slides: pd.DataFrame) -> Table:
    """``slides`` has ``site``, ``patient``, ``side`` and whether that side is ``scored``."""
    counts = slides.groupby(["scored", "side", "site"]).agg(
        Patients=("patient", "nunique"), Slides=("site", "size")
    )
    sites = slides[slides["site"] != "missing"].groupby("site")
    shared = sites["side"].nunique() > 1 if slides["scored"].all() else sites["scored"].nunique() > 1
    caption = "The sites of each split. " + (
        f"Slides of {listing(shared.index[shared])} are both learnt from and scored, so a site's look may help."
        if shared.any()
        else "No site is both learnt from and scored."
    )
    if len(counts) > _MOST_SITES:
        caption += f" These are the largest {_MOST_SITES} of {len(counts):,} rows."
    shown = counts.nlargest(_MOST_SITES, "Slides").sort_index().droplevel("scored")
    return Table(shown.rename_axis(["Split", "Site"]).reset_index(), caption)
