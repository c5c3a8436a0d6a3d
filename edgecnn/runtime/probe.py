"""The self-check: a picture from an integer formula, and the answer that the card expects."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from PIL import Image

from .card import Preprocessing, Probe
from .digits import normalize_digit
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


@cache  # opening one model asks for them several times
def pattern_images() -> np.ndarray:
    """Ten RGB pictures that include the extremes: black, white, hard edges and noise."""
    probe = probe_image()
    y, x, c = np.indices(probe.shape)
    noise = np.random.default_rng(0).integers(0, 256, probe.shape)
    boards = [255 * ((x // side + y // side) % 2) for side in (4, 24)]
    flat = [0 * x, 0 * x + 255]
    pictures = [probe, 255 - probe, probe[::-1], noise, 255 * ((x // 16 + c) % 2), x * 255 // 319]
    images = np.array([*pictures, *boards, *flat], np.uint8)
    images.flags.writeable = False
    return images


def pattern_pixels(rule: Preprocessing, count: int | None = None) -> np.ndarray:
    """The first patterns, or all, as a batch. They are only resized, since they show no digit."""
    plain = replace(rule, digit=False)
    return np.stack([preprocess(image, plain, "rgb") for image in pattern_images()[:count]])


def probe_pixels(rule: Preprocessing) -> np.ndarray:
    """The probe image after preprocessing, as a batch of one. It is on no paper to lift it off."""
    if rule.digit:
        return normalize_digit(Image.fromarray(probe_image()).convert("L"))[None, ..., None]
    return preprocess(probe_image(), rule, "rgb")[None]


def check_probe(probe: Probe | None, output: np.ndarray, name: str) -> SelfCheck:
    """Compare the file's `output` for the probe image with the one stored at export."""
    if probe is None or len(probe.output) != len(output):
        raise ModelError(f"{name}: its card has no probe that fits the model")
    error = float(np.abs(output - probe.output).max())
    return SelfCheck(error, probe.tolerance, error <= probe.tolerance)
