"""The first repetitions of the calibration benchmark: each sound method passes, and each tempting mistake fails."""

import pytest

from benchmarks.calibration.__main__ import SIMULATIONS
from benchmarks.calibration.fitted import known_answers

QUICK = {
    "slides": 60,
    "sites": 25,
    "unused": 20,
    "minority": 20,
    "slide-count": 30,
    "missed-10": 400,
    "missed-minority": 60,
    "margin": 20,
    "folds": 200,
    "family": 5,
    "severity": 5,
    "shortcut": 5,
    "ablation-diffuse": 20,
}


@pytest.mark.parametrize(("name", "repetitions"), QUICK.items())
def test_the_acceptance_rule_separates_methods_from_mistakes(name, repetitions):
    assert [rate for rate in SIMULATIONS[name].run(repetitions) if not rate.as_expected] == []


def test_weighted_erasure_closes_the_gap_that_unweighted_erasure_reverses():
    expected = {
        "None": (0.826, 0.21),
        "Reweighting": (0.856, 0),
        "Weighted LEACE": (0.856, 0),
        "Unweighted LEACE": (0.826, -0.22),
    }
    for name, found in known_answers().items():
        assert (found["AUC"], found["missed-case gap"]) == pytest.approx(expected[name], abs=0.012)
