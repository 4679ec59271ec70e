import numpy as np
import pytest
from scipy import stats

from lapformer.scoring.statistics import bootstrap_interval, holm, mean_score, paired_p_value


def test_the_mean_is_over_cases_and_then_classes():
    scores = np.array([[1.0, np.nan, np.nan], [0.5, 0.25, np.nan]])
    assert mean_score(scores) == (0.75 + 0.25) / 2
    assert mean_score(scores[:, 2:]) is None


def test_the_interval_is_two_standard_errors_wide_however_often_a_class_is_repeated():
    scores = np.random.default_rng(1).normal(0.8, 0.1, (400, 1))
    error = 1.96 * scores.std() / 20
    interval = bootstrap_interval(scores)
    assert interval == pytest.approx((scores.mean() - error, scores.mean() + error), abs=error / 10)
    assert bootstrap_interval(np.tile(scores, 8)) == pytest.approx(interval)


def test_one_case_has_no_interval_and_no_test():
    scores = np.array([[0.5], [np.nan]])
    assert bootstrap_interval(scores) is None
    assert paired_p_value(scores) is None


def test_an_interval_needs_five_scored_cases():
    scores = np.array([[0.5], [0.6], [0.7], [0.8], [0.9]])
    assert bootstrap_interval(scores)
    assert bootstrap_interval(np.where(scores == 0.5, np.nan, scores)) is None


def test_five_wins_out_of_five_happen_twice_in_32():
    assert paired_p_value(np.array([[0.1], [0.2], [0.3], [0.1], [0.4]])) == 2 / 32
    assert paired_p_value(np.zeros((30, 2))) == 1


def test_many_cases_give_about_the_p_of_a_t_test():
    differences = np.random.default_rng(2).normal(0.1, 1, 200)
    expected = stats.ttest_1samp(differences, 0).pvalue
    assert paired_p_value(differences[:, None]) == pytest.approx(expected, abs=0.02)


def test_holm_worked_out_on_paper():
    assert holm([0.04, None, 0.01, 0.03]) == [0.06, None, 0.03, 0.06]
