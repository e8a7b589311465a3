"""AUC on images that were altered: kept or removed under a mask, or filtered."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from cpath_race.stats import metrics
from cpath_race.stats.bootstrap import Estimate, estimate
from cpath_race.stats.comparison import tested
from cpath_race.stats.results import Row


@dataclass(frozen=True)
class Scorer:
    """Every estimate has the same draws of patients, so any difference is paired."""

    labels: np.ndarray
    """Each patient's class, as a position."""
    draws: int
    seed: int

    def aucs(self, logits: np.ndarray) -> Estimate:
        """Each arm's mean one-versus-rest AUC, from logits [patients, arms, K].

        Scores are log odds. On an image unlike any in training, probabilities round to 0 or 1 and tie.
        """
        rest = [logsumexp(np.delete(logits, k, axis=2), axis=2) for k in range(logits.shape[2])]
        arms = [
            metrics.one_versus_rest(odds, self.labels) for odds in (logits - np.stack(rest, 2)).swapaxes(0, 1)
        ]
        return estimate(
            lambda weights: np.column_stack([arm(weights).mean(axis=1) for arm in arms]),
            np.arange(len(self.labels)),
            self.labels,
            self.draws,
            self.seed,
        )

    def mask_rows(self, logits: np.ndarray) -> list[Row]:
        """From logits [patients, 2, 1 + controls, K]: under a mask and its relocations, kept and then removed."""
        kept, removed = self.aucs(logits[:, 0]), self.aucs(logits[:, 1])
        kept_anywhere, removed_anywhere = self._resampled(kept[1:]), self._resampled(removed[1:])
        gain, cost = kept[0] - kept_anywhere, removed_anywhere - removed[0]
        values = {
            "auc_alone": kept[0],
            "auc_alone_at_random": kept_anywhere,
            "alone_gain": gain,
            "auc_removed": removed[0],
            "auc_removed_at_random": removed_anywhere,
            "removal_cost": cost,
        }
        advantage = Estimate(gain.value + cost.value, gain.draws + cost.draws)
        rows = [{"metric": metric} | value.columns() for metric, value in values.items()]
        return [{"metric": "advantage"} | tested(advantage), *rows]

    def _resampled(self, controls: Estimate) -> Estimate:
        """Their mean. A few places stand for all, so each draw of patients also draws the places."""
        chosen = np.random.default_rng([self.seed, 1]).integers(
            len(controls.value), size=controls.draws.shape
        )
        return Estimate(controls.value.mean(), np.take_along_axis(controls.draws, chosen, 1).mean(axis=1))
