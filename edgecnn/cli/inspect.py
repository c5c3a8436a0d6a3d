"""`edgecnn inspect`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import edgecnn

from . import options as shared
from .description import describes_model

if TYPE_CHECKING:
    from ..api.inspect import Inspection
    from ..runtime.card import Card


@describes_model()
def inspect(
    model: Annotated[str, Argument(metavar="MODEL | FILE.onnx")],
    weights: shared.Weights = None,
    profile: Annotated[bool, Option("--profile", help="Measure each layer's time.")] = False,
    threads: shared.Threads = None,
    image: Annotated[Path | None, Option(help="Draw filters and activations for this.")] = None,
    out: Annotated[Path, Option(help="Where the drawing goes.")] = Path("activations.png"),
    force: shared.Force = False,
    as_json: shared.Json = False,
    *,
    description: dict[str, Any],
) -> None:
    """Show what each layer costs."""
    from .output import present

    work = partial(
        edgecnn.inspect,
        model,
        weights=weights,
        profile=profile,
        threads=threads,
        image=image,
        out=out,
        force=force,
        **description,
    )
    present(work, _show, as_json)


def _show(result: "Inspection") -> None:
    from ..support.units import duration, size
    from .output import print_lines, print_table

    headers = ["Layer", "Precision", "Output", "Parameters", "MACs", "Field", "Memory"]
    rows = [
        [
            layer.name,
            layer.precision,
            "?" if layer.shape is None else "x".join(map(str, layer.shape)),
            *(f"{count:,}" if count else "" for count in (layer.parameters, layer.macs)),
            layer.receptive_field or "all",
            size(layer.activation_bytes),
            "" if layer.milliseconds is None else duration(layer.milliseconds),
        ]
        for layer in result.layers
    ]
    time = sum(layer.milliseconds or 0 for layer in result.layers) + (result.other_ms or 0)
    totals = f"{result.parameters:,}", f"{result.macs:,}", "", size(result.activation_bytes)
    rows.append(["Total", "", "", *totals, duration(time)])
    if result.machine:
        headers.append("Time")
    print_table(headers, (row[: len(headers)] for row in rows), left=2)
    lines = [f"Activations peak at {size(result.peak_activation_bytes)} for one image."]
    if result.machine:
        lines.append(
            f"The total time includes {duration(result.other_ms or 0)} of layout changes and "
            f"conversions, and the profiler's own cost. It holds for {result.machine}."
        )
    if result.file_bytes:
        oldest = result.oldest_onnxruntime
        lines.append(
            f"File: {size(result.file_bytes)}. Oldest ONNX Runtime for its format: {oldest}."
        )
    lines += _card_lines(result.card) if result.card else []
    if result.picture:
        lines.append(f"Wrote {result.picture}.")
    print_lines(["", *lines])


def _card_lines(card: "Card") -> list[str]:
    from ..runtime.errors import some

    rule = card.preprocessing
    fit = "stretch" if rule.pad is None else f"fit and pad with {rule.pad}"
    if rule.shorter_side:
        scaled = "both sides" if rule.squash else "shorter side"
        fit = f"{scaled} to {rule.shorter_side}, then centre crop"
    resize = "MNIST's digit normalization" if rule.digit else f"{rule.interpolation}, {fit}"
    resize += "; BGR inside the network" if rule.bgr else ""
    return [
        f"Source: {card.source.name}, weights {card.source.sha256[:12]}, {card.precision}.",
        f"Input: {card.input}, {'x'.join(map(str, rule.shape))}; {resize}; mean "
        f"{list(rule.mean)}, std {list(rule.std)}.",
        f"Output: {card.output} for {len(card.labels):,} classes: {some(card.labels)}.",
    ]
