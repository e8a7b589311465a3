"""Removal via balancing: how much of an AUC goes once the classes are weighted to be alike in some concepts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from cpath_race.progress import progress
from cpath_race.stats import metrics
from cpath_race.stats.bootstrap import Estimate, Statistic, estimate
from cpath_race.stats.comparison import judge, tested
from cpath_race.stats.intervals import Effort, fewer_side
from cpath_race.stats.performance import ENOUGH_PATIENTS
from cpath_race.stats.propensity import Propensity, basis, effective_size, imbalance
from cpath_race.stats.results import NOT_ESTIMABLE, Row

TOGETHER = "all together"
EXTREME, BALANCED, FEWEST_EFFECTIVE = 0.02, 0.1, 0.25
_CERTAIN = 0.999


@dataclass(frozen=True, eq=False)
class Scored:
    """One class against the rest, in held-out images."""

    scores: np.ndarray
    positive: np.ndarray
    patients: np.ndarray
    effort: Effort
    replicates: Mapping[int, np.ndarray] = field(default_factory=dict)
    """Each seed's own scores."""

    @cached_property
    def statistic(self) -> Statistic:
        return metrics.auc(self.scores, self.positive)

    @cached_property
    def auc(self) -> Estimate:
        return self._estimate(self.statistic)

    def balanced_auc(self, propensity: Propensity) -> Estimate:
        """On the same draws as ``auc``, with the propensity fitted afresh in each."""
        return self._estimate(lambda weights: self.statistic(weights / propensity.chances(weights)))

    def seed_rows(self, weights: np.ndarray) -> Iterator[Row]:
        for seed, scores in self.replicates.items():
            before, after = metrics.auc(scores, self.positive)(np.stack([np.ones_like(weights), weights]))
            if before > 0.5:
                share = float((before - after) / (before - 0.5))
                yield {"metric": "seed_share_explained", "seed": seed, "estimate": share}

    def _estimate(self, statistic: Statistic) -> Estimate:
        draws = self.effort.draws_for(len(self.scores))
        return estimate(statistic, self.patients, self.positive, draws, self.effort.seed)


def balancing_rows(scored: Scored, concepts: pd.DataFrame, cautions: Mapping[str, str]) -> list[Row]:
    """The AUC, then rows for each column of ``concepts`` and for all together. Floats are read as numbers.

    ``cautions`` on a concept's labels join the warnings on its share.
    """
    bases: Mapping[str, np.ndarray] = {name: basis(concepts[name]) for name in concepts}
    if len(varied := [bases[name] for name in concepts if concepts[name].nunique(dropna=False) > 1]) > 1:
        bases = {**bases, TOGETHER: np.hstack(varied)}
    rows = [{"metric": "auc"} | scored.auc.columns()]
    with progress("Balancing", len(bases)) as advance:
        for name, covariates in bases.items():
            rows += [row | {"concept": name} for row in _rows(scored, covariates, cautions.get(name, ""))]
            advance(1)
    judge([row for row in rows if row["metric"] == "share_explained"], above=0)
    return [row | {"patients": len(set(scored.patients))} for row in rows]


def no_share(why: str) -> Row:
    return {"metric": "share_explained", "verdict": NOT_ESTIMABLE, "note": why}


def _rows(scored: Scored, covariates: np.ndarray, caution: str) -> list[Row]:
    positive, auc = scored.positive, scored.auc
    if fewer_side(positive, scored.patients) < ENOUGH_PATIENTS:
        return [no_share(f"a class has fewer than {ENOUGH_PATIENTS} held-out patients")]
    if not np.ptp(covariates, axis=0).any():
        return [no_share("it has one value in all the held-out images")]
    propensity = Propensity.of(covariates, positive)
    chances = propensity.chances(np.ones((1, len(positive))))[0]
    # An image with no like in the other class keeps a weight of 1, so nothing would seem to be explained.
    if (alone := max(np.mean(chances[side] > _CERTAIN) for side in (positive, ~positive))) > 0.5:
        return [no_share(f"there is no overlap: {alone:.0%} of one class's images have no like in the other")]
    balanced, size = scored.balanced_auc(propensity), effective_size(1 / chances)
    left = imbalance(covariates, positive, 1 / chances)
    if auc.interval()[0] > 0.5:
        drop = auc - balanced
        share = Estimate(drop.value / (auc.value - 0.5), metrics.ratio(drop.draws, auc.draws - 0.5))
        note = "; ".join(filter(None, [*_warnings(chances, positive, left), caution]))
        shares = [{"metric": "share_explained", "note": note} | tested(share), *scored.seed_rows(1 / chances)]
    else:
        shares = [no_share("the AUC was not shown to be above 0.5, so there is nothing to explain")]
    return [
        *shares,
        {"metric": "balanced_auc"} | balanced.columns(),
        {"metric": "effective_size", "estimate": size, "slides": len(positive)},
        {"metric": "imbalance", "estimate": left},
    ]


def _warnings(chances: np.ndarray, positive: np.ndarray, left: float) -> list[str]:
    extreme = np.sum(np.minimum(chances, 1 - chances) < EXTREME)
    kept = min(effective_size(1 / chances[side]) / side.sum() for side in (positive, ~positive))
    found = {
        f"poor overlap, with propensities beyond {EXTREME} to {1 - EXTREME} in {extreme:,} of {len(chances):,} "
        "images": extreme,
        f"one class's effective size is only {kept:.0%} of its images": kept < FEWEST_EFFECTIVE,
        f"the classes still differ by {left:.2f} standard deviations": left > BALANCED,
    }
    return [text for text, raised in found.items() if raised]
