"""Small, seeded runs of the studies in benchmarks/studies, with bounds that allow for their size."""

import pytest

from benchmarks.studies import calibration, choice_of_k, description, family_choice, flags


def test_the_true_k_is_chosen():
    assert choice_of_k.study([0, 1, 2])["best_k: right"] == 3


def test_the_posterior_is_calibrated():
    for name, figures in calibration.study(range(30), designs=["independent"]).items():
        assert figures["coverage of 90 %"] >= 0.73 and figures["p of uniformity"] > 0.002, name


def test_checks_flag_planted_faults_and_little_else():
    false_alarms, *found = flags.study(range(8)).values()
    assert false_alarms <= 1 / 8 and min(found) >= 7 / 8


def test_families_are_chosen_well():
    assert family_choice.study(range(6))["exact or as good"] >= 0.9


def test_describe_is_unbiased_where_assigning_is_not():
    figures = description.study(range(12))
    assert figures["difference: describe"] == pytest.approx(1, abs=0.08)
    assert figures["difference: assign, then average"] < 0.85 and figures["coverage of 90 %"] >= 0.75
