"""A second output that says how far a picture lies from those that the model was made for.

It is the Mahalanobis distance of the last layer's input, after scaling that to length 1. A full
covariance would cost more than the layer itself, so it has a few directions and a diagonal.
The graph holds only a mean, spreads and those directions, which all pictures shape alike.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ..runtime.card import DISTANCE
from ..runtime.errors import DataError, ModelError
from .edit import add_constant, computed_inputs
from .format import WEIGHTED

FEWEST_PICTURES = 16  # the mean of fewer comes close to being one picture's features
_MOST_DIRECTIONS = 16  # 64 told foreign photos no better, and take four times as long
_PICTURES_PER_DIRECTION = 8  # with fewer, a direction would point at a single picture
_FEATURES_PER_DIRECTION = 4  # most of the features have to be left over, for the diagonal
# Added to each feature's spread, as a share of the mean one. A feature that the pictures never
# stir is the surest sign of a foreign one, but without this its rounding would be too.
_SPREAD_FLOOR = 0.25
_TINY = 1e-6  # keeps features that are all zero from dividing by it


@dataclass(frozen=True)
class Distribution:
    """Of unit-length features. `directions` is ``[features, count]``, for standardized ones."""

    mean: np.ndarray
    spread: np.ndarray
    directions: np.ndarray


def add_features(graph: ir.Graph) -> ir.Value:
    """What the last layer reads, as ``[batch, features]``. A feature map is averaged."""
    value = graph.outputs[0]
    while (node := value.producer()) and node.op_type not in WEIGHTED and computed_inputs(node):
        value = computed_inputs(node)[0]
    if node is None or not computed_inputs(node):
        raise ModelError("--known needs a model that ends in a dense layer or a convolution")
    value = computed_inputs(node)[0]
    if node.op_type == "Conv":
        value = _append(graph, "GlobalAveragePool", value)
    return value if node.op_type == "Gemm" else _append(graph, "Flatten", value)


def fit_distribution(features: np.ndarray) -> Distribution:
    """From ``[pictures, features]``."""
    features = np.unique(features, axis=0).astype(np.float64)  # a copy must not count twice
    if len(features) < FEWEST_PICTURES:
        raise DataError(
            f"telling known pictures from others takes {FEWEST_PICTURES} different ones to fit "
            f"on; got {len(features)}"
        )
    units = _unit_length(features)
    mean, spread = units.mean(0), units.std(0)
    spread += _SPREAD_FLOOR * spread.mean() + _TINY
    rows = (units - mean) / spread
    pictures, width = rows.shape
    count = min(pictures // _PICTURES_PER_DIRECTION, width // _FEATURES_PER_DIRECTION)
    count = max(1, min(count, _MOST_DIRECTIONS))
    # At one length each, no odd picture can claim a direction for itself.
    directions = np.linalg.svd(_unit_length(rows), full_matrices=False)[2][:count].T
    along = (rows @ directions).var(0) + _TINY
    elsewhere = max(rows.var(0).sum() - along.sum(), 0) / max(width - count, 1)
    # What is taken off a squared length then leaves each direction with the same variance.
    return Distribution(mean, spread, directions * np.sqrt((1 - elsewhere / along).clip(min=0)))


def add_distance(graph: ir.Graph, features: ir.Value, known: Distribution) -> None:
    """Give `graph` its second output, as ``[batch]``."""
    rows = np.array([1], np.int64)
    length = _append(graph, "ReduceL2", features, rows)
    x = _append(graph, "Div", features, _append(graph, "Max", length, np.array(_TINY, np.float32)))
    x = _append(graph, "Sub", x, known.mean.astype(np.float32))
    x = _append(graph, "Mul", x, (1 / known.spread).astype(np.float32))
    # Behind a cast, the directions take half the bytes, and are no layer to be quantized.
    directions = _append(graph, "Cast", known.directions.astype(np.float16), to=ir.DataType.FLOAT)
    whole, usual = (
        _append(graph, "ReduceSumSquare", part, rows, keepdims=0)
        for part in (x, _append(graph, "MatMul", x, directions))
    )
    distance = _append(graph, "Sub", whole, usual)
    distance.name, distance.shape = DISTANCE, ir.Shape(list(graph.inputs[0].shape or ())[:1])
    graph.outputs.append(distance)


def is_part_of_distance(node: ir.Node) -> bool:
    return str(node.name).startswith(f"{DISTANCE}:")


def _append(graph: ir.Graph, op_type: str, *inputs: Any, **attributes: Any) -> ir.Value:
    values = [add_constant(graph, x) if isinstance(x, np.ndarray) else x for x in inputs]
    name = f"{DISTANCE}:{op_type}#{1 + sum(map(is_part_of_distance, graph))}"
    output = ir.val(name, ir.DataType.FLOAT)
    graph.append(ir.node(op_type, values, attributes, outputs=[output], name=name))
    return output


def _unit_length(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=_TINY)
