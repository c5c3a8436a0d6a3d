import numpy as np
import pytest

from edgecnn import DataError
from edgecnn.measure.compare import compare


def test_the_drop_with_labels():
    labels, answers = np.zeros(200, int), np.zeros(200, int)
    answers[:6] = 1
    found = compare(np.eye(2)[labels], np.eye(2)[answers], "probabilities", labels)
    assert (found.reference_accuracy, found.accuracy, found.agreement) == (100, 97, 97)
    assert found.drop.points == pytest.approx(3) and 0 < found.drop.low < 3 < found.drop.high
    assert "over the budget" in found.failure("int8", 1)
    assert found.failure("int8", 3) is None


def test_the_estimate_without_labels():
    reference = np.array([[0.6, 0.4], [0.9, 0.1]])
    drop = compare(reference, np.array([[0.45, 0.55], [0.8, 0.2]]), "probabilities").drop
    assert drop.estimated and drop.points == pytest.approx(10)


def test_the_interval_covers_the_truth():
    random, covered = np.random.default_rng(0), 0
    for _ in range(300):
        kind = random.choice(3, 300, p=[0.03, 0.01, 0.96])  # lost, gained, unchanged
        reference, candidate = (np.eye(2)[(kind == wrong) * 1] for wrong in (1, 0))
        drop = compare(reference, candidate, "probabilities", np.zeros(300, int)).drop
        covered += drop.low <= 2 <= drop.high
    assert 0.92 < covered / 300 < 0.99


def test_nan_and_nothing_both_fail():
    assert "NaN" in compare(np.ones((2, 2)), np.full((2, 2), np.nan), "logits").failure("int8", 100)
    with pytest.raises(DataError):
        compare(np.ones((0, 2)), np.ones((0, 2)), "logits")
