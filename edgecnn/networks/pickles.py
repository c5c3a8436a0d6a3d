"""The tensors in a file from `torch.save`, read without running or importing anything it names."""

import builtins
import copyreg
import pickle
import pickletools
import re
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import torch

from ..runtime.errors import ModelError, first_line
from .old_pickles import read_old_pickle

# The file has these under their Python 2 names, such as `xrange`, and PyTorch asks by today's.
_RENAMED = {f"{module.__name__}.{name}" for module in (builtins, copyreg) for name in dir(module)}


class _NoAttributes(dict[str, Any]):
    def update(self, *_: Any, **__: Any) -> None:
        pass


class _StandIn:
    """Takes the place of any class or function that the file names, such as `argparse.Namespace`.

    PyTorch's restricted reader fills only plain dictionaries, so that is what this makes.
    """

    def __new__(cls, *_: Any) -> Any:
        made: OrderedDict[Any, Any] = OrderedDict()
        made.__dict__ = _NoAttributes()
        return made


def _empty_list(*_: Any) -> list[Any]:
    return []


def read_pickle(path: Path) -> dict[str, torch.Tensor]:
    """Every tensor but the optimizer's, under its keys joined by dots."""
    try:
        tensors = dict(_tensors(_content(path), "", set()))
    except ModelError:
        raise
    except Exception as error:  # a damaged archive or pickle can raise nearly anything
        raise ModelError(f"{path}: not a PyTorch weights file ({first_line(error)})") from error
    if not tensors:
        raise _unsafe(path, "it has no state dict")
    return tensors


def _content(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            return read_old_pickle(file, path.stat().st_size)
    stand_ins: Any = [
        (_empty_list if name.endswith(".deque") else _StandIn, name)
        for name in _names(path) | _RENAMED
    ]
    try:
        with warnings.catch_warnings(action="ignore"), torch.serialization.safe_globals(stand_ins):
            return torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL (\S+)", str(error))
        raise _unsafe(
            path, f"it calls for {named[1]}" if named else "it needs more than pickle protocol 2"
        ) from error


def _unsafe(path: Path, cause: str) -> ModelError:
    return ModelError(
        f"{path}: {cause}, and loading its objects could run code. Save the weights with "
        "torch.save(model.state_dict(), ...)."
    )


def _names(path: Path) -> set[str]:
    """The classes and functions that the file names."""
    with zipfile.ZipFile(path) as archive:
        content = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
        with archive.open(content) as inner:
            return set(_globals(inner))


def _globals(file: IO[bytes]) -> Iterator[str]:
    for operation, argument, _ in pickletools.genops(file):
        if operation.name == "GLOBAL":
            yield str(argument).replace(" ", ".")


def _tensors(content: Any, path: str, visited: set[int]) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(content, torch.Tensor):
        yield path.removesuffix("."), content.detach()
    elif isinstance(content, dict | list | tuple) and id(content) not in visited:
        visited.add(id(content))  # a pickle may hold one list many times over, or in itself
        items = dict(content if isinstance(content, dict) else enumerate(content))
        for key, value in () if "param_groups" in items else items.items():
            yield from _tensors(value, f"{path}{key}.", visited)
