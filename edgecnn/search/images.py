"""How many images `export` and `optimize` give each role, and what they say about that."""

import math
from dataclasses import replace
from time import perf_counter

import numpy as np

from ..data.load import load_data
from ..data.patterns import patterns
from ..data.roles import Quota, Roles, assign_roles, bundled_data, reporting_images
from ..networks.source import Source
from ..runtime.card import Preprocessing
from ..support.outputs import PathLike

# The error of int8 levels off by 512 photos, or 1,000 small pictures. A search calibrates many
# networks, and makes do with a batch for each minute that it has, or 32 photos at least.
_EXPORT_BATCHES, _SEARCH_BATCHES, _MOST_CALIBRATION = 128, 8, 1000
# 1,000 images can prove the default budget. Small pictures are quick, so they come in more.
_ENOUGH_TO_PROVE, _VALIDATION_BATCHES, _MOST_VALIDATION = 1000, 64, 10_000
_EXPORT_SHARE, _SEARCH_SHARE = 0.5, 0.2  # to validate; distillation needs most of the images
_MOST_TRAINING = 100_000  # more than a search has the time to see
# A search spends this share of its time on the source's answers for the validation images.
_VALIDATING, _FEWEST_VALIDATION = 0.04, 32


def calibration_count(rule: Preprocessing, search_seconds: float = math.inf) -> int:
    batches = int(min(max(search_seconds / 60, _SEARCH_BATCHES), _EXPORT_BATCHES))
    return min(batches * rule.batch, _MOST_CALIBRATION)


def export_roles(
    source: Source, data: PathLike | None, val: PathLike | None, calibration: int
) -> Roles:
    card = source.card
    most = min(
        max(_VALIDATION_BATCHES * card.preprocessing.batch, _ENOUGH_TO_PROVE), _MOST_VALIDATION
    )
    if data is None:  # only float files can be made, which choose nothing
        images, notes = (
            reporting_images(load_data(val), card, source.trained_on, most)
            if val
            else (patterns(card.preprocessing), [])
        )
        story = f"Checked on {images.name}."
        return Roles(images, images, None, np.empty(0, np.uint64), (story, *notes))
    roles = _assign(source, data, val, Quota(_EXPORT_SHARE, most, calibration, most))
    training, validation = roles.training, roles.validation
    if data == bundled_data(card) and val is None:
        story = (
            f"Calibrated on {len(training):,} bundled MNIST digits, and checked on "
            f"{len(validation):,} others from the validation split that chose the weights' epoch."
        )
    else:
        story = (
            f"Calibration has {len(training):,} images of {training.name}; validation has "
            f"{len(validation):,} others of {validation.name}."
        )
    if roles.test:
        story += (
            f" The table reports on {len(roles.test):,} of {roles.test.name}, which chose nothing."
        )
    return replace(roles, notes=(story, *roles.notes))


def search_roles(source: Source, data: PathLike, val: PathLike | None, most: int) -> Roles:
    roles = _assign(source, data, val, Quota(_SEARCH_SHARE, most, _MOST_TRAINING, most))
    training, validation = roles.training, roles.validation
    story = (
        f"Fitted on {len(training):,} images of {training.name}. {len(validation):,} others, of "
        f"{validation.name}, judged and chose among the candidates."
    )
    return replace(roles, notes=(story, *roles.notes))


def affordable_validation(seconds_per_image: float, seconds: float) -> int:
    """The validation images that a search of `seconds` has the time for."""
    return min(
        max(int(_VALIDATING * seconds / seconds_per_image), _FEWEST_VALIDATION), _MOST_VALIDATION
    )


def seconds_per_image(source: Source) -> float:
    rule = source.card.preprocessing
    batch = np.zeros((rule.batch, *rule.shape), np.uint8)
    source.run(batch)  # the first call also sets things up
    start = perf_counter()
    source.run(batch)
    return (perf_counter() - start) / len(batch)


def _assign(source: Source, data: PathLike, val: PathLike | None, quota: Quota) -> Roles:
    given = load_data(val) if val else None
    return assign_roles(load_data(data), given, source.card, source.trained_on, quota)
