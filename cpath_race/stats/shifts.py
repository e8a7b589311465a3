"""The test behind every contrast: are the members' values shifted from the others' of their stratum?"""

from collections.abc import Callable

import numpy as np

from cpath_race.stats.intervals import Effort
from cpath_race.stats.permutation import SHUFFLES, patient_shuffles, permutation_p

_SETTLED = 50  # shuffles as extreme as the data, after which more would not change the answer


def standardised_total(
    values: np.ndarray, patients: np.ndarray, member: np.ndarray, strata: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """From memberships [shuffles, patients] to the members' total over its standard error.

    ``values`` and ``patients`` are by row; ``member`` and ``strata`` are by patient. Plain shuffling gives false
    alarms when the smaller group is the noisier, as it is with fewer slides a patient, so the total is standardised.
    Its variance is the larger of two estimates. One is from each patient's own value, and is too small where a rare
    event happens to be absent. The other is from their stratum and number of slides, and assumes like groups.
    """
    slides, sizes = np.bincount(patients), np.bincount(strata)

    def by_stratum(own: np.ndarray) -> np.ndarray:
        return (np.bincount(strata, own) / sizes)[strata]

    means = np.bincount(patients, values) / slides
    centred, share = means - by_stratum(means), by_stratum(member)
    centred[np.isclose(centred, 0, atol=1e-9)] = 0
    seen = centred**2 * (sizes / (sizes - 1))[strata]
    scatter = np.bincount(patients, (values - means[patients]) ** 2) / slides
    averaged = 1 - 1 / slides
    # The share of a slide's variance that lies within its patient, and so shrinks with more slides.
    within = np.sum(scatter / (by_stratum(seen + scatter) + 1e-30)) / max(averaged.sum(), 1e-30)
    expected = 1 - min(within, 1) * averaged
    variances = np.column_stack([seen, expected * by_stratum(seen) / by_stratum(expected)])
    terms, base = np.column_stack([centred, (1 - 2 * share)[:, None] * variances]), share**2 @ variances

    def z(members: np.ndarray) -> np.ndarray:
        sums = members @ terms
        return sums[:, 0] / np.sqrt(np.maximum((base + sums[:, 1:]).max(axis=1), 1e-30))

    return z


def shuffled_p(
    statistic: Callable[[np.ndarray], np.ndarray], member: np.ndarray, strata: np.ndarray, effort: Effort
) -> float:
    observed, null = statistic(member[None])[0], np.empty(0)
    for positions in patient_shuffles(np.arange(len(member)), strata, effort.shuffles, effort.seed):
        null = np.append(null, statistic(member[positions]))
        if len(null) >= SHUFFLES and np.sum(null >= observed) >= _SETTLED:
            break
    return permutation_p(observed, null)
