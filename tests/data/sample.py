"""Six small labelled images, which the tests save in every format."""

import numpy as np

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 8, 8), np.uint8)
LABELS = np.array([2, 0, 1, 1, 0, 2], np.uint8)


def assert_sample(dataset):
    np.testing.assert_array_equal(dataset.images[..., 0], IMAGES)
    np.testing.assert_array_equal(dataset.labels, LABELS)
