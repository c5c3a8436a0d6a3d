"""The user's limits, and the one rule that says whether a file keeps to them.

A file is *over* if its drop exceeds the budget. It is *within* if the drop does not, and the
one-sided 95% bound also rules out twice the budget. Otherwise we *cannot tell*.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass
from enum import Enum
from functools import partial

import numpy as np

from ..runtime.errors import InputError, ModelError, check_positive
from ..runtime.session import ModelLike, model_contents, model_name
from .compare import Comparison
from .drop import Drop

DEFAULT_MAX_DROP = 1.0
# The metadata entry in which a model file says what it was exported with.
MAX_DROP_KEY = "edgecnn.max_drop"
# The most that the error's root mean square may be, as a share of the outputs' own. The float
# limits are some ten times what rounding gives. int8 is judged by its drop, so its limit only has
# to catch a broken file whose answers happen to survive.
TOLERANCES = {"fp32": 1e-4, "fp16": 2e-2, "int8": 0.35}
FLOATS = ("fp32", "fp16")
NOT_FINITE = "the outputs hold NaN or infinity"
_RISK = 0.05  # of calling a file within that truly loses twice the budget
_ROUNDING = 1e-9  # points; 3 in 100 is not over 3
_MOST_IMAGES = 10**9  # where the search for a number that would tell gives up


class Verdict(str, Enum):
    WITHIN = "within"
    OVER = "over"
    CANNOT_TELL = "cannot tell"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Ruling:
    """A verdict with its reason. `images_needed` is set where more images would settle it."""

    verdict: Verdict
    reason: str = ""
    images_needed: int | None = None


@dataclass(frozen=True)
class Budget:
    """`max_drop` is in points and `min_accuracy` in percent. `speedup` is over plain export."""

    max_drop: float = DEFAULT_MAX_DROP
    min_accuracy: float | None = None
    speedup: float | None = None
    max_latency_ms: float | None = None
    max_bytes: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.max_drop <= 100:
            raise InputError(f"the largest drop must be from 0 to 100 points; got {self.max_drop}")
        if not 0 <= (self.min_accuracy or 0) <= 100:
            raise InputError(f"the least accuracy must be from 0 to 100%; got {self.min_accuracy}")
        check_positive("the speed-up", self.speedup)
        check_positive("the latency", self.max_latency_ms)
        check_positive("the size", self.max_bytes)

    def judge(self, comparison: Comparison, precision: str | None, tries: int = 1) -> Ruling:
        """The verdict on a file's drop.

        Args:
            comparison: The file against its source.
            precision: The file's, if it has the source's weights and should give its outputs.
            tries: How many verdicts these images have given on the way to this file. The best of
                many tries is partly the luckiest, so they share the risk (Bonferroni).
        """
        if fault := numerical_fault(comparison, precision):
            return Ruling(Verdict.OVER, fault)
        drop = comparison.drop
        kind = "estimated drop" if drop.estimated else "drop"
        finding = f"the {kind} is {drop.points:.2f} points"
        if drop.points > self.max_drop + _ROUNDING:
            return Ruling(Verdict.OVER, f"{finding}, over the budget of {self.max_drop:g}")
        if precision in FLOATS:  # it matches the source numerically, which needs no statistics
            return Ruling(Verdict.WITHIN)
        return _prove(drop, self.max_drop, tries, comparison.seen, finding)

    def judge_accuracy(self, is_right: np.ndarray, seen: bool) -> Ruling:
        """The same rule, for the error rate against what `min_accuracy` leaves of 100%."""
        errors, allowed = Drop.of((~is_right).astype(float)), 100 - (self.min_accuracy or 0)
        finding = f"the accuracy is {100 - errors.points:.2f}%"
        if errors.points > allowed + _ROUNDING:
            return Ruling(Verdict.OVER, f"{finding}, under the minimum of {self.min_accuracy:g}%")
        return _prove(errors, allowed, 1, seen, finding)

    def could_prove(self, images: int, tries: int) -> bool:
        """Whether so many images are enough to call even a flawless file within."""
        return _is_enough(Drop.of(np.zeros(images)), self.max_drop, tries, images)

    def is_fast_enough(self, latency_ms: float, speedup: float = math.inf) -> bool:
        return speedup >= (self.speedup or 0) and latency_ms <= (self.max_latency_ms or math.inf)

    def is_small_enough(self, size: int) -> bool:
        return size <= (self.max_bytes or math.inf)


def numerical_fault(comparison: Comparison, precision: str | None) -> str | None:
    """What is wrong with the outputs themselves, if anything. No `precision` has no tolerance."""
    if not math.isfinite(comparison.largest_error):
        return NOT_FINITE
    if precision and comparison.relative_error > TOLERANCES[precision]:
        return (
            f"the outputs differ by {comparison.relative_error:.2g} of their size, and {precision} "
            f"allows {TOLERANCES[precision]:g}"
        )
    return None


def stored_max_drop(file: ModelLike) -> float:
    """The budget that `file` was exported with, or the default if it does not say."""
    text = model_contents(file).metadata.get(MAX_DROP_KEY, DEFAULT_MAX_DROP)
    try:
        return Budget(float(text)).max_drop
    except ValueError as error:
        raise ModelError(f"{model_name(file)}: its stored budget is damaged") from error


def _is_enough(drop: Drop, budget: float, tries: int, images: int) -> bool:
    """Whether so many images with losses like these rule out twice the budget."""
    return drop.bound(_RISK / max(tries, 1), images) < 2 * budget


def _prove(drop: Drop, budget: float, tries: int, seen: bool, finding: str) -> Ruling:
    """The verdict on a drop that is not over `budget`."""
    is_enough = partial(_is_enough, drop, budget, tries)
    if is_enough(drop.images) and not seen:
        return Ruling(Verdict.WITHIN)
    if seen:
        doubt = f"{finding}, but on images that the source was trained on"
    else:
        luck = f", over {tries} tries," if tries > 1 else ""
        doubt = f"{finding}, but {drop.images:,} images{luck} are too few to prove that it holds"
    if not is_enough(_MOST_IMAGES):
        return Ruling(Verdict.CANNOT_TELL, f"{doubt}. No number of images proves a loss of 0")
    fewest = 1 + bisect_left(range(1, _MOST_IMAGES), True, key=is_enough)
    step = 10 ** max(len(str(fewest)) - 2, 0)  # two digits, since it is a forecast
    needed = math.ceil(fewest / step) * step
    which = "other images" if seen else "images like them"
    return Ruling(Verdict.CANNOT_TELL, f"{doubt}. About {needed:,} {which} would tell", needed)
