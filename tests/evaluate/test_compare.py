import numpy as np
import pytest
from scipy.special import softmax

from edgecnn import DataError
from edgecnn.evaluate.compare import RunningComparison, compare


def one_hot(answers, classes=2):
    return np.eye(classes)[answers]


def test_the_drop_with_labels():
    labels = np.arange(200) % 2
    answers = labels.copy()
    answers[:6] = 1 - answers[:6]
    found = compare(one_hot(labels), one_hot(answers), "probabilities", labels)
    assert (found.reference_accuracy, found.accuracy, found.agreement) == (100, 97, 97)
    assert found.drop.points == pytest.approx(3) and not found.drop.estimated
    assert found.drop.high == pytest.approx(6.42, abs=0.1)  # Clopper and Pearson's, for 6 in 200


def test_the_estimate_without_labels():
    reference = np.array([[0.6, 0.4], [1, 0], [0, 1], [0.3, 0.7]])
    candidate = np.array([[0.45, 0.55], [0.8, 0.2], [0, 1], [0.4, 0.6]])
    drop = compare(reference, candidate, "probabilities").drop
    assert drop.estimated and drop.points == pytest.approx(100 * (0.6 - 0.4) / 4)


def calibrated(random, images=40_000, classes=20):
    """Logits, and labels drawn from the very probabilities that they give."""
    logits = random.normal(0, 2, (images, classes))
    logits[:, 0] += random.uniform(0, 12, images)
    logits = random.permuted(logits, axis=1)
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(1)


@pytest.mark.parametrize("timidity", ["none", "scaled", "smoothed"])
def test_the_estimate_tracks_the_labelled_drop_of_a_timid_source(timidity):
    random = np.random.default_rng(0)
    logits, labels = calibrated(random)
    outputs = {
        "none": lambda x: softmax(x, 1),
        "scaled": lambda x: softmax(0.5 * x, 1),
        "smoothed": lambda x: 0.7 * softmax(x, 1) + 0.3 / x.shape[1],
    }[timidity]
    noisy = logits + random.normal(0, 0.8, logits.shape)
    found = compare(outputs(logits), outputs(noisy), "probabilities", labels)
    assert found.drop.points > 2
    # Taken at their word, the timid probabilities would give 0.3 and 0.7 of the labelled drop.
    assert 0.8 < found.estimate.points / found.drop.points < (1.15 if timidity == "none" else 2)


def test_the_interval_covers_the_truth():
    random, covered = np.random.default_rng(0), []
    labels = np.arange(300) % 2
    for _ in range(300):
        kind = random.choice(3, 300, p=[0.03, 0.01, 0.96])  # lost, gained, unchanged
        reference, candidate = (one_hot(labels ^ (kind == wrong)) for wrong in (1, 0))
        drop = compare(reference, candidate, "probabilities", labels).drop
        covered.append(drop.low <= 2 <= drop.high)
    assert 0.95 <= np.mean(covered) < 1


def test_batches_add_up_to_the_whole():
    random = np.random.default_rng(0)
    logits, labels = calibrated(random, 300)
    noisy = logits + random.normal(size=logits.shape)
    running = RunningComparison("logits", labels)
    for part in np.array_split(np.arange(300), 7):
        running.add(logits[part], noisy[part])
    found, whole = running.result(), compare(logits, noisy, "logits", labels)
    assert (found.drop, found.largest_error) == (whole.drop, np.abs(noisy - logits).max())
    assert found.estimate.points == pytest.approx(whole.estimate.points)
    expected = np.linalg.norm(noisy - logits) / np.linalg.norm(logits)
    assert found.relative_error == pytest.approx(expected)


def test_labels_that_the_source_cannot_beat_chance_on_hide_no_drop():
    answers = np.arange(30) % 3
    found = compare(
        one_hot(answers, 3), one_hot((answers + 1) % 3, 3), "probabilities", answers // 3
    )
    assert found.accuracy == found.reference_accuracy
    assert found.drop.estimated and found.drop.points == pytest.approx(100)


def test_comparing_nothing_fails():
    with pytest.raises(DataError):
        compare(np.ones((0, 2)), np.ones((0, 2)), "logits")
