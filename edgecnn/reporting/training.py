"""The picture of a training run: its curves and its confusion matrix."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .figures import draw_confusion, render

if TYPE_CHECKING:
    from ..training.state import Epoch


def draw(
    history: Sequence[Epoch],
    best: int,
    truth: np.ndarray,
    answers: np.ndarray,
    labels: Sequence[str],
    split: str,
) -> bytes:
    """A PNG."""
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
    draw_confusion(matrix, truth, answers, labels)
    matrix.set_title(f"Confusion on {split} images")
    return render(figure, "png")
