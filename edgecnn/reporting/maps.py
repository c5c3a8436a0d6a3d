"""A picture of the first layer's filters, and of what each convolution makes of one image."""

import math

import numpy as np
import onnx_ir as ir
from matplotlib.figure import Figure

from ..graph.divergence import as_consumed
from ..graph.taps import tap
from ..runtime.card import Card
from ..runtime.errors import ModelError
from .figures import render

_MOST_FILTERS, _MOST_MAPS, _COLUMNS = 64, 16, 4  # more would be too small to make out


def draw_maps(model: ir.Model, card: Card, pixels: np.ndarray) -> bytes:
    """A PNG, with each convolution's 16 most varied channels."""
    convolutions = [node for node in model.graph if node.op_type == "Conv"]
    if not convolutions or convolutions[0].inputs[1] is None:
        raise ModelError("the model has no convolutions to draw")
    values = [convolutions[0].inputs[1], *(as_consumed(node.outputs[0]) for node in convolutions)]
    [[filters, *maps]] = tap(model, values, card, [pixels[None]])
    panels = {
        "input": pixels,
        "first filters": _mosaic(filters[:_MOST_FILTERS, : card.preprocessing.channels]),
    }
    for node, [channels] in zip(convolutions, maps, strict=True):
        liveliest = np.argsort(-channels.astype(float).std((1, 2)))[:_MOST_MAPS]
        panels[f"{node.name} {list(channels.shape)}"] = _mosaic(channels[np.sort(liveliest), None])
    rows = math.ceil(len(panels) / _COLUMNS)
    figure = Figure((3.2 * _COLUMNS, 3.3 * rows), layout="constrained")
    for number, (title, image) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, _COLUMNS, number)
        axes.imshow(image, cmap="gray" if number <= 2 else "viridis", interpolation="nearest")
        axes.set_title(title[:40], size=9, parse_math=False)
        axes.set_axis_off()
    return render(figure, "png")


def _mosaic(tiles: np.ndarray) -> np.ndarray:
    """``[count, channels, height, width]`` as one image, each tile scaled to its own range."""
    tiles = tiles.astype(float)
    tiles -= tiles.min((1, 2, 3), keepdims=True)
    tiles /= tiles.max((1, 2, 3), keepdims=True) + 1e-12
    columns = math.ceil(math.sqrt(len(tiles)))
    gaps = (0, -len(tiles) % columns), (0, 0), (0, 1), (0, 1)
    tiles = np.pad(tiles, gaps, constant_values=np.nan if tiles.shape[1] == 1 else 1)
    grid = tiles.reshape(-1, columns, *tiles.shape[1:]).transpose(0, 3, 1, 4, 2)
    return grid.reshape(-1, columns * tiles.shape[3], tiles.shape[1])
