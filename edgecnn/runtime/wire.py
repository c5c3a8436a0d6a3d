"""Just enough of the protobuf wire format to look into an ONNX file without the onnx package."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

# For each message of onnx.proto that can hold a tensor: field number -> the message in that field.
_CHILDREN: dict[str, dict[int, str]] = {
    "model": {7: "graph", 14: "metadata", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {13: "external"},
}
GRAPH, NODE, INITIALIZER = 7, 1, 5  # a model's field, and two of a graph's
_FIXED_WIDTHS = {1: 8, 5: 4}


@dataclass
class Contents:
    """A model's metadata, and the other files that its tensors point to."""

    metadata: dict[str, str] = field(default_factory=dict)
    external_files: set[str] = field(default_factory=set)


def read_contents(model: str | os.PathLike[str] | bytes) -> Contents:
    """Skips over the weights. Raises `ValueError` if `model` is not a whole protobuf message."""
    contents = Contents()
    with _mapped(model) as data:
        pending = [("model", 0, len(data))]
        while pending:
            kind, start, end = pending.pop()
            fields = _fields(data, start, end)
            if kind in _CHILDREN:
                inner = [(_CHILDREN[kind][n], a, b) for n, a, b in fields if n in _CHILDREN[kind]]
                pending += reversed(inner)
                continue
            pair = {number: data[a:b].decode(errors="replace") for number, a, b in fields}
            if kind == "metadata":
                contents.metadata[pair.get(1, "")] = pair.get(2, "")
            elif pair.get(1) == "location":
                contents.external_files.add(pair.get(2, ""))
    return contents


class Node(NamedTuple):
    """An operator, its first input, and the lists of text among its attributes, end to end."""

    operator: str
    source: str
    texts: list[str]


def read_producers(model: str | os.PathLike[str] | bytes) -> dict[str, Node]:
    """The node behind each value of the main graph. `read_contents` must have passed the model."""
    with _mapped(model) as data:

        def texts(spans: list[tuple[int, int]], number: int) -> list[str]:
            return [data[a:b].decode(errors="replace") for a, b in _parts(data, spans, number)]

        producers: dict[str, Node] = {}
        for span in _in_graph(data, NODE):
            inputs, outputs, operator = (texts([span], number) for number in (1, 2, 4))
            node = Node("".join(operator), "".join(inputs[:1]), texts(_parts(data, [span], 5), 9))
            producers |= dict.fromkeys(outputs, node)
        return producers


def graph_parts(model: str | os.PathLike[str] | bytes, number: int) -> list[bytes]:
    """The main graph's fields with this number, such as its nodes or its initializers."""
    with _mapped(model) as data:
        return [data[a:b] for a, b in _in_graph(data, number)]


def _in_graph(data: Any, number: int) -> list[tuple[int, int]]:
    return _parts(data, _parts(data, [(0, len(data))], GRAPH), number)


def _parts(data: Any, spans: list[tuple[int, int]], number: int) -> list[tuple[int, int]]:
    """Where the fields with this number start and end, within these messages."""
    return [(a, b) for span in spans for n, a, b in _fields(data, *span) if n == number]


def field_header(number: int, length: int) -> bytes:
    """What comes before a field of so many bytes."""
    header = bytearray([number << 3 | 2])
    while length > 127:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length])


@contextmanager
def _mapped(model: str | os.PathLike[str] | bytes) -> Iterator[Any]:
    if isinstance(model, bytes):
        yield model
        return
    with (
        Path(model).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        yield data


def _fields(data: Any, position: int, end: int) -> Iterator[tuple[int, int, int]]:
    """The number, start and end of each field that has a length."""
    while position < end:
        tag, position = _varint(data, position, end)
        if tag & 7 == 0:
            _, position = _varint(data, position, end)
        elif tag & 7 == 2:
            length, start = _varint(data, position, end)
            position = start + length
            if position <= end:
                yield (tag & 0xFFFFFFFF) >> 3, start, position
        elif tag & 7 in _FIXED_WIDTHS:
            position += _FIXED_WIDTHS[tag & 7]
        else:
            raise ValueError("it is in another format")
        if tag < 8:
            raise ValueError("it is in another format")
    if position > end:
        raise ValueError("it is cut short, or in another format")


def _varint(data: Any, position: int, end: int) -> tuple[int, int]:
    value = 0
    for shift, place in enumerate(range(position, min(position + 10, end))):
        value |= (data[place] & 127) << 7 * shift
        if data[place] < 128:
            return value, place + 1
    raise ValueError("it is cut short, or in another format")
