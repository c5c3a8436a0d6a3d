"""Drawing that the training picture and the report share."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..support.outputs import is_signed
from ..support.progress import printable

_MOST_CLASSES = 25  # more labels would overlap
_SIGNATURE = "Drawn by edgecnn"


def is_our_picture(path: Path) -> bool:
    """Whether `render` made this PNG."""
    return is_signed(path, _SIGNATURE)


def render(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about labels in scripts that the font lacks
        figure.savefig(buffer, format=kind, dpi=100, metadata={"Creator": _SIGNATURE})
    return buffer.getvalue()


def draw_confusion(
    axes: Axes, truth: np.ndarray, answers: np.ndarray, labels: Sequence[str]
) -> None:
    """With many classes, those that are most often in a mistake."""
    wrong = truth != answers
    mistakes = np.bincount(np.append(truth[wrong], answers[wrong]), minlength=len(labels))
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_CLASSES])
    counts = np.array(
        [np.bincount(answers[truth == i], minlength=len(labels))[shown] for i in shown]
    )
    axes.imshow(np.sqrt(counts), cmap="Blues")
    names = [printable(labels[i])[:20] for i in shown]
    axes.set_xticks(range(len(shown)), names, rotation=45, ha="right", size=8, parse_math=False)
    axes.set_yticks(range(len(shown)), names, size=8, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    for row, column in zip(*counts.nonzero(), strict=True):
        color = "white" if counts[row, column] > counts.max() / 3 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=color, size=7)
