"""Generated pictures, for checking float arithmetic when there are no real ones.

They never calibrate: ranges taken from them would be wrong for photos.
"""

import numpy as np

from ..runtime.probe import probe_image
from .dataset import Dataset


def patterns() -> Dataset:
    """Ten pictures that include the extremes: black, white, hard edges and noise."""
    probe = probe_image()
    y, x, c = np.indices(probe.shape)
    noise = np.random.default_rng(0).integers(0, 256, probe.shape)
    boards = [255 * ((x // side + y // side) % 2) for side in (4, 24)]
    flat = [0 * x, 0 * x + 255]
    pictures = [probe, 255 - probe, probe[::-1], noise, 255 * ((x // 16 + c) % 2), x * 255 // 319]
    return Dataset("generated patterns", np.array([*pictures, *boards, *flat], np.uint8))
