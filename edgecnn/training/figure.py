"""The picture of a training run: its curves and its confusion matrix."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .state import Epoch

_MOST_CLASSES = 25


def draw(
    history: Sequence[Epoch],
    best: int,
    truth: np.ndarray,
    answers: np.ndarray,
    labels: Sequence[str],
    split: str,
) -> bytes:
    """A PNG. With many classes, the matrix shows those with the most mistakes."""
    figure = Figure((14, 4.6), layout="constrained")
    losses, accuracy, matrix = figure.subplots(1, 3, width_ratios=[1, 1, 1.15])
    numbers = [epoch.number for epoch in history]
    losses.plot(numbers, [epoch.train_loss for epoch in history], ".-", label="training")
    losses.plot(numbers, [epoch.val_loss for epoch in history], ".-", label="validation")
    accuracy.plot(numbers, [epoch.val_accuracy for epoch in history], ".-", color="C1")
    for axes, title in ((losses, "Loss"), (accuracy, "Validation accuracy (%)")):
        axes.axvline(best, color="grey", linestyle=":", label="epoch kept")
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    losses.legend()
    _confusion(matrix, truth, answers, labels)
    matrix.set(title=f"Confusion on {split} images", xlabel="predicted", ylabel="true")
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # labels in scripts that the font lacks
        figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()


def _confusion(axes: Axes, truth: np.ndarray, answers: np.ndarray, labels: Sequence[str]) -> None:
    mistakes = np.bincount(truth[truth != answers], minlength=len(labels))
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_CLASSES])
    counts = np.array(
        [np.bincount(answers[truth == i], minlength=len(labels))[shown] for i in shown]
    )
    axes.imshow(np.sqrt(counts), cmap="Blues")
    names = [labels[i][:20] for i in shown]
    axes.set_xticks(range(len(shown)), names, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(len(shown)), names, parse_math=False)
    for row, column in zip(*counts.nonzero(), strict=True):
        color = "white" if counts[row, column] > counts.max() / 3 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=color, size=7)
