"""The format that `torch.save` wrote before PyTorch 1.6, in which many published weights remain.

PyTorch opens it only by running the code that the file names, so it is read here. It has three
pickles of headers, one of the content, one that lists the storages, and then each storage's bytes.
"""

import pickle
from typing import IO, Any

import torch

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_COUNT_BYTES = 8  # before each storage's elements
_STORAGES = {
    "BoolStorage": torch.bool,
    "ByteStorage": torch.uint8,
    "CharStorage": torch.int8,
    "ShortStorage": torch.int16,
    "IntStorage": torch.int32,
    "LongStorage": torch.int64,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
}


class _Inert(dict[Any, Any]):
    """Keeps the items that a pickle gives it, and ignores its arguments and attributes."""

    def __init__(self, *_: Any) -> None:
        super().__init__()

    def __setstate__(self, _: Any) -> None:
        pass

    def extend(self, _: Any) -> None:
        pass


class _Ordered(_Inert):
    """Python 2 pickled an `OrderedDict` with its items as an argument."""

    def __init__(self, items: Any = ()) -> None:
        self.update(items)


class _Reader(pickle.Unpickler):
    """Imports nothing. Its tensors are views of `storages`, which are filled afterwards."""

    def __init__(self, file: IO[bytes], file_bytes: int) -> None:
        super().__init__(file, encoding="latin1")
        self.storages: dict[str, torch.Tensor] = {}
        self._bytes_left = file_bytes

    def find_class(self, module: str, name: str) -> Any:
        """A pickle can set attributes on what this returns, so each class or function is new."""
        if module in ("torch", "torch.cuda") and name in _STORAGES:
            return _STORAGES[name]
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda storage, offset, shape, strides, *_: torch.as_strided(
                storage, shape, strides, storage.storage_offset() + offset
            )
        if module == "torch._utils" and name.startswith("_rebuild_parameter"):
            return lambda tensor, *_: tensor
        return type("StandIn", (_Ordered if name == "OrderedDict" else _Inert,), {})

    def persistent_load(self, saved: Any) -> Any:
        if saved[0] == "module":
            return saved[1]
        _, dtype, key, _device, elements, view = saved
        if key not in self.storages:
            self._bytes_left -= elements * dtype.itemsize
            if self._bytes_left < 0:
                raise EOFError("it is shorter than its tensors")
            self.storages[key] = torch.zeros(elements, dtype=dtype)
        return self.storages[key].narrow(0, *view[1:]) if view else self.storages[key]


def read_old_pickle(file: IO[bytes], file_bytes: int) -> Any:
    """The content, with a dictionary in place of each object that is no tensor."""
    if _Reader(file, 0).load() != _MAGIC_NUMBER:
        raise ValueError("torch.save did not write it")
    _format_version, _system = (_Reader(file, 0).load() for _ in range(2))
    reader = _Reader(file, file_bytes)
    content, keys = reader.load(), _Reader(file, 0).load()
    if sorted(keys) != sorted(reader.storages):
        raise ValueError("its list of tensors is damaged")
    for storage in map(reader.storages.__getitem__, keys):
        record = file.read(_COUNT_BYTES + storage.nbytes)
        if len(record) < _COUNT_BYTES + storage.nbytes:
            raise EOFError("it is shorter than its tensors")
        memoryview(storage.view(torch.uint8).numpy())[:] = memoryview(record)[_COUNT_BYTES:]
    return content
