"""Answers against labels: accuracy by class, and whether the labels can be the model's at all.

With wrong labels a source scores at chance, and so does any file, however bad. Their difference
is then zero, so such labels have to be caught before they can judge.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..runtime.errors import some
from .drop import Drop

_SIGNIFICANT = 3  # standard errors, so that luck explains one finding in 700
_NEAR_CHANCE = 0.02  # a wrong order of many classes still leaves a few in their places
# Labels are refused once the images rule out a model that gets this far from chance to perfection.
_LEAST_SKILL, _RISK = 0.2, 0.01
_FEWEST_VOTES = 2  # a single image always fits some other order


@dataclass(frozen=True)
class ClassResult:
    """Percentages; None where there is nothing to divide by."""

    label: str
    images: int
    recall: float | None
    precision: float | None


def accuracy(answers: np.ndarray, truth: np.ndarray) -> float:
    """In percent."""
    return 100 * float(np.mean(answers == truth))


def accuracy_interval(answers: np.ndarray, truth: np.ndarray) -> tuple[float, float, float]:
    """The accuracy in percent, and the ends of its 95% interval."""
    errors = Drop.of((answers != truth).astype(float), estimated=True)  # no loss is below 0
    return 100 - errors.points, 100 - errors.high, min(100 - errors.low, 100)


def class_results(
    answers: np.ndarray, truth: np.ndarray, names: Sequence[str]
) -> tuple[ClassResult, ...]:
    """A result for each of the model's classes."""
    counts = (
        np.bincount(x, minlength=len(names)).tolist()
        for x in (truth, answers, truth[answers == truth])
    )
    return counted_results(names, *counts)


def counted_results(names: Sequence[str], *counts: list[int]) -> tuple[ClassResult, ...]:
    """From each class's number of images, of answers that claim it, and of right ones."""
    return tuple(
        ClassResult(name, images, _percent(right, images), _percent(right, claimed))
        for name, images, claimed, right in zip(names, *counts, strict=True)
    )


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None


def is_at_chance(answers: np.ndarray, truth: np.ndarray, classes: int) -> bool:
    """Whether these answers are no better than guesses."""
    chance = _chance(answers, truth, classes)
    luck = _SIGNIFICANT * math.sqrt(chance * (1 - chance) / len(truth))
    return bool(np.mean(answers == truth) <= chance + max(luck, _NEAR_CHANCE))


def find_mismatch(answers: np.ndarray, truth: np.ndarray, names: Sequence[str]) -> str | None:
    """Why these labels cannot be the model's, if the images show that."""
    score = f"the model scores {accuracy(answers, truth):.1f}% on {len(truth):,} labelled images"
    moves = _other_order(answers, truth)
    reordered = np.array([moves.get(label, label) for label in truth.tolist()])
    gained, lost = (
        np.count_nonzero((reordered != truth) & (answers == x)) for x in (reordered, truth)
    )
    if gained - lost > _SIGNIFICANT * math.sqrt(gained + lost):
        pairs = [f"{names[label]} -> {names[answer]}" for label, answer in sorted(moves.items())]
        return (
            f"{score}, and {accuracy(answers, reordered):.1f}% in another order (label -> answer: "
            f"{some(pairs, 10)}). Its labels are probably in the wrong order: check --labels, and "
            "the data's class names or numbers."
        )
    chance = _chance(answers, truth, len(names))
    at_best = Drop.of((answers == truth).astype(float)).bound(_RISK) / 100
    if is_at_chance(answers, truth, len(names)) and at_best < chance + _LEAST_SKILL * (1 - chance):
        return (
            f"{score}, which is no better than chance. Its labels are probably in another order "
            "than the data's: check --labels, and then the weights, --mean and --std."
        )
    return None


def _chance(answers: np.ndarray, truth: np.ndarray, classes: int) -> float:
    """The share that these answers would get right if they were shuffled.

    On uneven classes that is nearly all, so it is capped at a guess among the classes present.
    """
    shares = [np.bincount(x, minlength=classes) / len(x) for x in (answers, truth)]
    present = np.count_nonzero(shares[1])
    return min(float(shares[0] @ shares[1]), 1 / present) if present > 1 else 1 / classes


def _other_order(answers: np.ndarray, truth: np.ndarray) -> dict[int, int]:
    """The labels that another class's answer fits, one to one, each with that answer."""
    images = Counter(truth.tolist())
    votes = Counter(zip(truth.tolist(), answers.tolist(), strict=True))
    usual = {
        label: answer
        for (label, answer), count in votes.items()
        if count >= _FEWEST_VOTES and count > images[label] / 2
    }
    takers = Counter(usual.values())
    moves = {label: x for label, x in usual.items() if x != label and takers[x] == 1}
    # One class that passes for another is an ordinary confusion. A wrong order moves several.
    targets = set(moves.values())
    return {label: x for label, x in moves.items() if x in moves or label in targets}
