"""The self-check: a picture from an integer formula, and the answer that the card expects."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .errors import ModelError

if TYPE_CHECKING:
    from .predictor import Predictor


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
    return (shade + (ring | stem) * (159 - 40 * c)).astype(np.uint8)


def probe_output(predictor: Predictor) -> np.ndarray:
    """The model's output for the probe image, through the card's whole preprocessing."""
    return predictor.run(predictor.preprocess(probe_image(), color="rgb")[None])[0]


def self_check(predictor: Predictor) -> SelfCheck:
    """Compare the answer for the probe image with the one stored at export."""
    probe, output = predictor.card.probe, probe_output(predictor)
    if probe is None or len(probe.output) != len(output):
        raise ModelError(f"{predictor.name}: its card has no probe that fits the model")
    error = float(np.abs(output - probe.output).max())
    return SelfCheck(error, probe.tolerance, error <= probe.tolerance)
