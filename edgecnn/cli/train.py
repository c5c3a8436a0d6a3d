"""`edgecnn train`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import edgecnn

from . import options as shared
from .description import describes_model

if TYPE_CHECKING:
    from ..api.train import Training


@describes_model("layout")
def train(
    model: shared.Model,
    data: Annotated[str, Option(help="Labelled images, or mnist or fashion-mnist.")],
    out: Annotated[Path, Option(metavar="FILE.safetensors", help="The checkpoint to write.")],
    val: Annotated[str | None, Option(help="Images that choose the epoch.")] = None,
    weights: shared.Weights = None,
    mode: Annotated[
        str | None, Option(metavar="scratch|frozen|fine-tune", help="What is trained.")
    ] = None,
    epochs: Annotated[int | None, Option(help="Passes over the data.")] = None,
    batch_size: Annotated[int | None, Option(help="Images in a step.")] = None,
    lr: Annotated[float | None, Option(help="The peak learning rate.")] = None,
    optimizer: Annotated[str | None, Option(metavar="adam|sgd")] = None,
    weight_decay: float | None = None,
    dropout: float | None = None,
    shift: Annotated[float | None, Option(help="Random shift, as a share of the side.")] = None,
    rotation: Annotated[float | None, Option(help="Random rotation, in degrees.")] = None,
    zoom: Annotated[float | None, Option(help="Random change of scale, as a share.")] = None,
    flip: Annotated[bool | None, Option(help="Mirror at random.")] = None,
    patience: Annotated[int | None, Option(help="Epochs without gain before stopping.")] = None,
    seed: int = 0,
    device: Annotated[str, Option(metavar="auto|cpu|cuda|mps")] = "auto",
    resume: Annotated[bool, Option("--resume", help="Go on with an interrupted run.")] = False,
    force: shared.Force = False,
    digit: Annotated[
        bool | None, Option(help="Normalize polarity, size and position as MNIST does.")
    ] = None,
    as_json: shared.Json = False,
    *,
    description: dict[str, Any],
) -> None:
    """Train a model on labelled images.

    Options that are left out take the model's own defaults.
    """
    from .output import present

    work = partial(
        edgecnn.train,
        model,
        data=data,
        out=out,
        val=val,
        weights=weights,
        mode=mode,
        epochs=epochs,
        batch_size=batch_size,
        lr=lr,
        optimizer=optimizer,
        weight_decay=weight_decay,
        dropout=dropout,
        shift=shift,
        rotation=rotation,
        zoom=zoom,
        flip=flip,
        patience=patience,
        seed=seed,
        device=device,
        resume=resume,
        force=force,
        digit=digit,
        **description,
    )
    present(work, _show, as_json)


def _show(result: "Training") -> None:
    from ..support.units import percent
    from .output import print_classes, print_lines

    print_classes(
        result.classes, "Validation images" if result.test_accuracy is None else "Test images"
    )
    lines = [
        f"Kept epoch {result.best_epoch} of {len(result.history)}, with "
        f"{percent(result.val_accuracy)} on the validation images that chose it."
    ]
    if result.test_accuracy is not None:
        lines.append(f"Test accuracy: {percent(result.test_accuracy)}.")
    print_lines(["", *result.notes, *lines, f"Wrote {result.checkpoint} and {result.picture}."])
