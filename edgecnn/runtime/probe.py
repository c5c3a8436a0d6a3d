"""The self-check: a picture from an integer formula, and the answer that the card expects."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .card import Preprocessing, Probe
from .errors import ModelError
from .preprocess import preprocess


@dataclass(frozen=True)
class SelfCheck:
    """The largest difference from the card's expected output, and what the card allows."""

    error: float
    tolerance: float
    passed: bool


def probe_image() -> np.ndarray:
    """320 x 240 RGB. No mirror, rotation or swap of channels leaves it the same."""
    y, x, c = np.ogrid[:240, :320, :3]
    shade = (x * (c + 1) + y * (3 - c)) // 4 % 96
    ring = abs((x - 130) ** 2 + 2 * (y - 100) ** 2 - 6400) < 2400
    stem = (abs(4 * x - 920 + y) < 60) & (y > 40)
    return (shade + np.where(ring | stem, 159 - 40 * c, 0)).astype(np.uint8)


def probe_pixels(rule: Preprocessing) -> np.ndarray:
    """The probe image after the whole preprocessing, as a batch of one."""
    return preprocess(probe_image(), rule, "rgb")[None]


def check_probe(probe: Probe | None, output: np.ndarray, name: str) -> SelfCheck:
    """Compare the file's `output` for the probe image with the one stored at export."""
    if probe is None or len(probe.output) != len(output):
        raise ModelError(f"{name}: its card has no probe that fits the model")
    error = float(np.abs(output - probe.output).max())
    return SelfCheck(error, probe.tolerance, error <= probe.tolerance)
