"""Intervals where readers and patients are both samples, and every answer belongs to one of each."""

import numpy as np
from scipy.special import stdtr, stdtrit

from cpath_race.stats.bootstrap import Statistic, estimate
from cpath_race.stats.intervals import Effort


def crossed(
    statistic: Statistic, readers: np.ndarray, patients: np.ndarray, sides: np.ndarray, effort: Effort
) -> dict[str, float]:
    """Results columns, with the two-sided p of a value of 0. Readers are drawn within ``sides``, two or more a side.

    Drawing readers and patients at once would count the luck of single answers three times. So each is drawn
    alone, and that luck is taken out of the patients' variance, as in Obuchowski and Rockette's method.
    """
    draws, rows = effort.draws_for(len(readers)), np.arange(len(readers))
    by_reader, by_patient, by_answer = (
        estimate(statistic, units, strata, draws, effort.seed)
        for units, strata in ((readers, sides), (patients, None), (rows, sides))
    )
    fewest = min(len(set(readers[sides == side])) for side in set(sides))
    own = np.nanvar(by_reader.draws) * fewest / (fewest - 1)
    shared = max(np.nanvar(by_patient.draws) - np.nanvar(by_answer.draws), 0)
    if own < 1e-12:  # readers who all score alike say nothing of the spread, which is at least that of luck
        own = np.nanvar(by_answer.draws) + 1 / len(rows) ** 2
    freedom = min((fewest - 1) * (1 + shared / own) ** 2, max(len(set(patients)) - 1, 1))
    value, error = float(by_reader.value), np.sqrt(own + shared)
    half = float(stdtrit(freedom, 0.975) * error)
    p = float(2 * stdtr(freedom, -abs(value) / error))
    return {"estimate": value, "low": value - half, "high": value + half, "p": p}
