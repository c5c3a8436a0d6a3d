"""`edgecnn.validate`."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ..measure.compare import Comparison, check_budget
from ..runtime.errors import check_count
from ..runtime.predictor import Predictor
from ..runtime.probe import SelfCheck
from ..support.extras import has_export, require_export
from ..support.files import PathLike

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Validation:
    """`comparisons` is keyed by batch size, and empty if only the self-check ran."""

    file: Path
    provider: str
    precision: str
    passed: bool
    self_check: SelfCheck
    failures: tuple[str, ...]
    notes: tuple[str, ...]
    comparisons: dict[int, Comparison] = field(default_factory=dict)


def validate(
    file: PathLike,
    *,
    against: PathLike | nn.Module | None = None,
    weights: PathLike | None = None,
    data: PathLike | None = None,
    provider: str = "cpu",
    max_drop: float = 1.0,
    images: int | None = None,
) -> Validation:
    """Compare a model file with its source. Without PyTorch, run only its self-check.

    Args:
        file: The model file.
        against: The source. By default, the zoo or library model that the card names.
        weights: A weights file for the source.
        data: Images to compare on: their test split, or else validation, or else all.
        provider: Where to run the file.
        max_drop: The top-1 accuracy that the file may lose, in points.
        images: The most images to use. By default, all.
    """
    check_budget(max_drop)
    if images is not None:
        check_count("images", images, 10**9)
    predictor = Predictor(file, provider)
    check, failures = predictor.self_check(), []
    if not check.passed:
        failures.append(
            f"The self-check is off by {check.error:.3g}; the card allows {check.tolerance:.3g}."
        )
    comparisons: dict[int, Comparison] = {}
    if has_export() or against or weights:
        require_export()
        from ..convert.parity import check_parity

        parity = check_parity(predictor, against, weights, data, images, max_drop, not check.passed)
        comparisons, notes = parity.comparisons, parity.notes
        failures += parity.failures
    else:
        notes = [
            "PyTorch is not installed, so only the card's self-check ran. Nothing was compared "
            "with the source" + (", and --data was not used." if data else ".")
        ]
    precision = predictor.card.precision
    return Validation(
        Path(file), provider, precision, not failures, check, (*failures,), (*notes,), comparisons
    )
