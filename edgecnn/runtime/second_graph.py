"""The graph for OpenVINO that an int8 file carries in its metadata. See docs/formats.md."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Iterable, Mapping

from .errors import ModelError, first_line
from .session import ModelLike, model_contents, model_name
from .wire import GRAPH, INITIALIZER, NODE, field_header, graph_parts

KEY = "edgecnn.openvino"
GAP_KEY = "edgecnn.openvino.gap"
_MOST_BYTES = 64 << 20  # of nodes and small constants, a hundred times what a large network has


def pack(second: bytes, nodes: Iterable[bytes]) -> str:
    """The entry for a model without its shared constants, beside a main graph of these nodes."""
    return f"{_checksum(nodes)}:{base64.b64encode(zlib.compress(second, 9)).decode()}"


def unpack(model: ModelLike) -> bytes | None:
    """The second graph as a whole model, unless there is none or the main one has been edited."""
    checksum, _, text = model_contents(model).metadata.get(KEY, "").partition(":")
    if not text or checksum != _checksum(graph_parts(model, NODE)):
        return None
    try:
        second = zlib.decompressobj().decompress(base64.b64decode(text), _MOST_BYTES)
        model_contents(second)  # which refuses one that is cut short, or points to other files
    except (ValueError, zlib.error) as error:
        cause = first_line(error).removeprefix("the model: ")
        raise ModelError(f"{model_name(model)}: its OpenVINO graph is damaged ({cause})") from error
    parts: list[bytes] = []
    for tensor in graph_parts(model, INITIALIZER):
        parts += field_header(INITIALIZER, len(tensor)), tensor
    # Protobuf merges a second graph field into the first.
    return b"".join([second, field_header(GRAPH, sum(map(len, parts))), *parts])


def probe_gap(metadata: Mapping[str, str], name: str) -> float:
    """How far the second graph's output for the probe image is from the main one's."""
    try:
        return float(metadata.get(GAP_KEY, 0))
    except ValueError as error:
        raise ModelError(f"{name}: its OpenVINO graph is damaged ({first_line(error)})") from error


def _checksum(nodes: Iterable[bytes]) -> str:
    return f"{zlib.crc32(b''.join(nodes)):08x}"
