import numpy as np
import pytest

from edgecnn.evaluate.labels import class_results, find_mismatch

NAMES = [f"c{i}" for i in range(1000)]


def answered(truth, right, classes):
    """The answers of a model that gets this share right."""
    random = np.random.default_rng(0)
    return np.where(
        random.random(len(truth)) < right, truth, random.integers(classes, size=len(truth))
    )


@pytest.mark.parametrize(
    "order",
    [
        [1, 2, 3, 4, 5, 6, 7, 8, 9, 0],
        [0, 1, 2, 8, 4, 5, 6, 7, 3, 9],  # only two change places
        [0, 1, 2, 3, 4, 6, 7, 8, 9, 10],  # one class is missing from the list
    ],
)
def test_another_order_is_named(order):
    truth = np.arange(300) % 10
    cause = find_mismatch(answered(np.array(order)[truth], 0.9, 11), truth, NAMES[:11])
    assert "in another order" in cause and f"c8 -> c{order[8]}" in cause


@pytest.mark.parametrize(("images", "classes"), [(300, 2), (100, 10), (256, 1000)])
def test_labels_that_no_order_fits(images, classes):
    truth = np.random.default_rng(1).permutation(max(images, classes))[:images] % classes
    cause = find_mismatch(answered(truth, 0, classes), truth, NAMES[:classes])
    assert "no better than chance" in cause and "--labels" in cause


@pytest.mark.parametrize(
    ("truth", "right", "classes"),
    [
        (np.arange(650), 0.7, 1000),
        (np.arange(2000) % 1000, 0.1, 1000),  # weak, and yet far above chance
        (np.zeros(300, int), 0.4, 1000),  # one hard class alone
        (np.minimum(np.arange(2000) // 1980, 1), 0.98, 2),  # one class in a hundred
        (np.arange(4) % 2, 0, 2),  # too few to tell
    ],
)
def test_honest_labels_stand(truth, right, classes):
    assert find_mismatch(answered(truth, right, classes), truth, NAMES[:classes]) is None


def test_one_class_mistaken_for_another_is_no_wrong_order():
    truth = np.arange(400) % 4
    for other in (0, 7):
        assert find_mismatch(np.where(truth == 3, other, truth), truth, NAMES[:8]) is None


def test_results_by_class():
    found = class_results(np.array([0, 1, 1, 1]), np.array([0, 0, 1, 1]), "abc")
    assert [(x.images, x.recall) for x in found] == [(2, 50), (2, 100), (0, None)]
    assert [x.precision for x in found] == [100, pytest.approx(200 / 3), None]
