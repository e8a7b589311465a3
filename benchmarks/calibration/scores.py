"""Simulations on fixed scores: dependence and harm. Noise is standard normal."""

from functools import partial

import numpy as np
from scipy.special import expit, ndtr, ndtri
from scipy.stats import mannwhitneyu

from benchmarks.calibration.rules import Count, Simulation
from cpath_race.audits.cases import Sample
from cpath_race.audits.dependence import dependence
from cpath_race.audits.harm import missed_gap
from cpath_race.audits.verdicts import conclude, primary
from cpath_race.stats.contrasts import Contrast
from cpath_race.stats.intervals import Effort
from cpath_race.stats.results import Row

MARGIN = 0.05
Random = np.random.Generator
Outcomes = dict[Count, bool]


def effort(random: Random, interval: bool = True) -> Effort:
    """399 shuffles are the fewest with which every part of the dependence test can reject."""
    return Effort(400 if interval else 2, 399, int(random.integers(2**31)))


def sample(
    member: np.ndarray,
    scores: np.ndarray,
    positive: object = False,
    site: object = 0,
    patients: np.ndarray | None = None,
) -> Sample:
    positive, site = (np.broadcast_to(values, len(scores)) for values in (positive, site))
    patients = np.arange(len(scores)) if patients is None else patients
    return Sample(
        patients, np.where(member, "B", "A"), ("A", "B"), positive, scores, 2 * site + positive, site, []
    )


def tested(random: Random, cohort: Sample, interval: bool = True) -> Row:
    return conclude(dependence(cohort, MARGIN, effort(random, interval)))[0]


def alarm(row: Row) -> bool:
    return row["verdict"] == "detected"


def covers(row: Row, truth: float) -> bool:
    return row["low"] <= truth <= row["high"]


def shift(auc: float) -> float:
    return 2**0.5 * ndtri(auc)


def clustered(random: Random, slides: np.ndarray, correlation: float = 0.7) -> tuple[np.ndarray, np.ndarray]:
    """Each slide's patient, and noise of which ``correlation`` is the patient's."""
    patients = np.arange(len(slides)).repeat(slides)
    own = random.standard_normal(len(slides))[patients]
    return patients, correlation**0.5 * own + (1 - correlation) ** 0.5 * random.standard_normal(len(patients))


def interval(
    random: Random,
    patients: np.ndarray,
    member: np.ndarray,
    scores: np.ndarray,
    strata: np.ndarray | None = None,
) -> Row:
    return Contrast.of(patients, member, strata=strata).auc(scores, effort(random))


def four_slides(random: Random) -> Outcomes:
    patients, noise = clustered(random, np.full(200, 4))
    member, rows = patients < 60, np.arange(800)
    shifted = noise + shift(0.75) * member
    return {
        Count("Patients shuffled", "false alarms"): alarm(
            tested(random, sample(member, noise, patients=patients), False)
        ),
        Count("Slides shuffled", "false alarms", True): Contrast.of(rows, member).auc_p(noise, effort(random))
        <= 0.05,
        Count("Patients drawn", "coverage"): covers(interval(random, patients, member, shifted), 0.75),
        Count("Slides drawn", "coverage", True): covers(interval(random, rows, member, shifted), 0.75),
    }


def two_sites(random: Random, effect: float = 0.0, patients: int = 400) -> Sample:
    site = np.arange(patients) % 2
    member = random.random(patients) < 0.2 + 0.6 * site
    return sample(member, 1.5 * site + effect * member + random.standard_normal(patients), site=site)


def site_confounding(random: Random) -> Outcomes:
    cohort = two_sites(random)
    row, member = tested(random, cohort), cohort.groups == "B"
    return {
        Count("Dependence within site", "false alarms"): alarm(row),
        Count("Dependence within site", "coverage"): covers(row, 0.5),
        Count("Sites pooled", "false alarms", True): Contrast.of(cohort.patients, member).auc_p(
            cohort.scores, effort(random)
        )
        <= 0.05,
    }


def skewed(
    random: Random, patients: int = 400, weaker: bool = False, skew: float = 0.25
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Group, disease, and two features: one of disease, halved in group A if ``weaker``, and one of group."""
    member = random.random(patients) < 0.5
    positive = random.random(patients) < np.where(member, 0.5 + skew, 0.5 - skew)
    signal = np.column_stack([np.where(weaker & ~member, 0.75, 1.5) * positive, 2.0 * member])
    return member, positive, signal + random.standard_normal((patients, 2))


def leaning(random: Random, weight: float, patients: int = 400, weaker: bool = False) -> Sample:
    member, positive, features = skewed(random, patients, weaker)
    return sample(member, features @ [1, weight], positive)


def unused(random: Random) -> Outcomes:
    cohort = leaning(random, 0)
    pooled = Contrast.of(cohort.patients, cohort.groups == "B").auc_p(cohort.scores, effort(random))
    return {
        Count("Dependence within diagnosis", "false alarms"): alarm(tested(random, cohort, False)),
        Count("Diagnosis ignored", "false alarms", True): pooled <= 0.05,
    }


def power(random: Random, make: partial[Sample]) -> Outcomes:
    return {Count("Dependence", "power"): alarm(tested(random, make(random), False))}


def small_minority(random: Random) -> Outcomes:
    patients, noise = clustered(random, random.choice([1, 1, 2, 6], 400))
    site = patients % 2
    member = (patients < 8) | ((patients < 32) & (site == 1))
    scores = 1.5 * site + noise
    shifted = interval(random, patients, member, scores + shift(0.65) * member, site)
    return {
        Count("Dependence within site", "false alarms"): alarm(
            tested(random, sample(member, scores, False, site, patients), False)
        ),
        Count("Dependence within site", "coverage"): covers(shifted, 0.65),
    }


def slide_count(random: Random) -> Outcomes:
    patients, noise = clustered(random, np.where(np.arange(240) < 60, 1, 5), 0.3)
    member, scores = patients < 60, expit(3 * noise + 3)
    cohort, means = (
        sample(member, scores, True, 0, patients),
        np.bincount(patients, scores) / np.bincount(patients),
    )
    missed = conclude([missed_gap(cohort, "B", MARGIN, effort(random)) | {"analysis": "harm"}])[0]
    return {
        Count("Dependence", "false alarms"): alarm(tested(random, cohort, False)),
        Count("Harm", "false alarms"): alarm(missed),
        Count("Harm", "coverage"): covers(missed, 0),
        Count("A patient's scores averaged", "false alarms", True): mannwhitneyu(
            means[:60], means[60:]
        ).pvalue
        <= 0.05,
    }


def missed_cases(random: Random, sizes: tuple[int, int], rates: tuple[float, float] = (0.1, 0.2)) -> Row:
    """The harm test for diseased patients of groups A and B, beside two healthy ones."""
    member = np.repeat([False, True, False, True], [*sizes, 1, 1])
    scores = np.append(random.random(sum(sizes)) >= np.repeat(rates, sizes), [0, 1]).astype(float)
    cohort = sample(member, scores, np.arange(len(member)) < sum(sizes))
    row = conclude([missed_gap(cohort, "B", MARGIN, effort(random)) | {"analysis": "harm"}])[0]
    seen = np.array([1 - scores[:-2][member[:-2] == side].mean() for side in (False, True)])
    return row | {"wald": 1.96 * np.sqrt(np.sum(seen * (1 - seen) / sizes))}


def missed_power(random: Random, each: int) -> Outcomes:
    row = missed_cases(random, (each, each))
    counts = {
        Count("Harm", "coverage, tiny cells" if each <= 30 else "coverage"): covers(row, 0.1),
        Count("Harm", "power"): alarm(row),
    }
    wald = {Count("Wald's interval", "coverage, tiny cells", True): abs(row["estimate"] - 0.1) <= row["wald"]}
    return counts | (wald if each == 10 else {})


def missed_minority(random: Random) -> Outcomes:
    row = missed_cases(random, (380, 20), (0.15, 0.15))
    return {Count("Harm", "false alarms"): alarm(row), Count("Harm", "coverage, tiny cells"): covers(row, 0)}


def past_the_margin(random: Random) -> Outcomes:
    """Judged as if not significant, so that only the interval stands between the effect and ``negligible``."""
    member = np.arange(800) < 400
    row = interval(random, np.arange(800), member, random.standard_normal(800) + shift(0.551) * member)
    rows = [
        row | primary(0.5, MARGIN) | {"analysis": "dependence"},
        missed_cases(random, (500, 500), (0.1, 0.151)),
    ]
    verdicts = [conclude([row | {"p": 1.0}])[0]["verdict"] for row in rows]
    return {
        Count("Dependence", "wrongly negligible"): verdicts[0] == "negligible",
        Count("Harm", "wrongly negligible"): verdicts[1] == "negligible",
        Count("Harm called fair if not significant", "wrongly negligible", True): not alarm(rows[1]),
    }


def _power(name: str, design: str, make: partial[Sample]) -> Simulation:
    return Simulation(name, design, partial(power, make=make))


SIMULATIONS = [
    Simulation(
        "slides",
        "60 + 140 patients, four slides each, correlation 0.7; AUC 0.5, or 0.75 for coverage",
        four_slides,
    ),
    Simulation(
        "sites", "Two sites of 200, 20% and 80% in the group; the score follows the site", site_confounding
    ),
    *(
        _power(
            f"sites-{d}", f"The same, with a true AUC of {ndtr(d / 2**0.5):.2f}", partial(two_sites, effect=d)
        )
        for d in (0.36, 0.5)
    ),
    Simulation("unused", "400 patients, prevalence 25% and 75%; the score ignores the group", unused),
    *(
        _power(
            f"leaning-{b}", f"The same, with weight {b} on a feature of the group", partial(leaning, weight=b)
        )
        for b in (0.15, 0.25)
    ),
    _power(
        "weaker",
        "The same, with no such weight, and disease half as visible in one group",
        partial(leaning, weight=0, weaker=True),
    ),
    Simulation(
        "minority",
        "20 of 400 patients, 80% of them at one site, 1 to 6 slides; AUC 0.5, or 0.65 for coverage",
        small_minority,
    ),
    Simulation(
        "slide-count", "60 patients with one slide and 180 with five; the same skewed scores", slide_count
    ),
    *(
        Simulation(f"missed-{n}", f"10% and 20% missed, {n} cases a group", partial(missed_power, each=n))
        for n in (10, 30, 100, 200)
    ),
    Simulation("missed-minority", "15% missed among both 20 and 380 cases", missed_minority),
    Simulation(
        "margin",
        "An effect just past the margin: AUC 0.551 in 800 patients, or a gap of 0.051 in 1,000 cases",
        past_the_margin,
    ),
]
