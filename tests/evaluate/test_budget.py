"""The rule, on simulated files whose true drop is known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from edgecnn.evaluate.budget import Budget
from edgecnn.evaluate.compare import compare
from edgecnn.evaluate.drop import Drop
from tests.helpers import comparison

RUNS = 4000


@cache
def verdict(images, lost, gained, tries):
    return Budget(1).judge(comparison(images, lost, gained), "int8", tries).verdict


def pass_rate(images, lost, gained, files=1, tries=1):
    """How often any of so many `files` is called within, when each truly has these chances."""
    counts = np.random.default_rng(0).multinomial(
        images, [lost, gained, 1 - lost - gained], (RUNS, files)
    )
    passed = [
        [verdict(images, *map(int, one[:2]), tries) == "within" for one in run] for run in counts
    ]
    return np.any(passed, axis=1).mean()


@pytest.mark.parametrize("images", [1, 2, 20, 100, 140, 160, 200, 256, 320, 500, 1000, 5000])
@pytest.mark.parametrize("gained", [0, 0.005, 0.04])
def test_a_file_two_points_down_seldom_passes_one_point(images, gained):
    assert pass_rate(images, 0.02 + gained, gained) <= 0.05


def test_a_good_file_passes_on_a_thousand_images():
    assert pass_rate(1000, 0.016, 0.014) >= 0.9


def test_the_best_of_many_tries_gets_no_credit_for_its_luck():
    assert pass_rate(400, 0.025, 0.005, files=8, tries=8) <= 0.05
    assert pass_rate(400, 0.025, 0.005, files=8, tries=1) > 0.1


@pytest.mark.parametrize("images", [20, 100, 256, 1000])
@pytest.mark.parametrize("loss", [0.1, 0.4, 1])
def test_the_same_holds_for_estimated_losses(images, loss):
    random, passed = np.random.default_rng(0), []
    for changed in random.binomial(images, 0.02 / loss, 1500):
        drop = Drop.of(np.where(np.arange(images) < changed, loss, 0.0), estimated=True)
        found = replace(comparison(1), images=images, drop=drop)
        passed.append(Budget(1).judge(found, "int8").verdict == "within")
    assert np.mean(passed) <= 0.05


def test_cannot_tell_says_how_many_images_would():
    ruling = Budget(1).judge(comparison(2), "int8")
    assert (ruling.verdict, ruling.images_needed) == ("cannot tell", 160)
    assert "160 images" in ruling.reason
    assert [Budget(1).judge(comparison(n), "int8").verdict for n in (145, 160)] == [
        "cannot tell",
        "within",
    ]
    assert Budget(0).judge(comparison(5000), "int8").images_needed is None


def test_over_begins_past_the_budget():
    assert Budget(3).judge(comparison(1000, 30), "int8").verdict == "within"
    assert "over the budget of 3" in Budget(3).judge(comparison(1000, 31), "int8").reason


def test_only_a_float_file_that_matches_needs_no_statistics():
    verdicts = [Budget(1).judge(comparison(2), precision).verdict for precision in ("fp32", None)]
    assert verdicts == ["within", "cannot tell"]
    assert Budget(1).judge(replace(comparison(2), relative_error=0.01), "fp32").verdict == "over"


def test_training_images_prove_nothing():
    assert Budget(1).judge(replace(comparison(5000), seen=True), "int8").verdict == "cannot tell"


def test_nan_is_over_any_budget():
    found = compare(np.ones((2, 2)), np.full((2, 2), np.nan), "logits")
    assert "NaN" in Budget(100).judge(found, "int8").reason


@pytest.mark.parametrize(
    ("right", "wrong", "expected"), [(2, 0, "cannot tell"), (190, 10, "within"), (179, 21, "over")]
)
def test_the_least_accuracy(right, wrong, expected):
    is_right = np.arange(right + wrong) < right
    assert Budget(min_accuracy=90).judge_accuracy(is_right, False).verdict == expected
