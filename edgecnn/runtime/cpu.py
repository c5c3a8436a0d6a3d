"""Running a classifier on the CPU provider."""

from __future__ import annotations

import threading
from functools import partial
from typing import Any

import numpy as np

from .cores import usable_cores
from .engine import Calls, Engine, Feeds
from .session import ModelLike, cpu_session, model_size, ort

# A model this small answers one image before a second thread has woken.
_SMALL_BYTES = 1 << 19
_SMALL_INPUT = 64 * 64


class CpuEngine(Engine):
    """Runs batches, from any number of threads. Single images go through buffers bound once."""

    def __init__(self, model: ModelLike, threads: int | None) -> None:
        self.threads = threads or usable_cores()
        self.session = self._single = cpu_session(model, self.threads)
        self._name = self.session.get_inputs()[0].name if self.session.get_inputs() else ""
        if threads is None and self.threads > 1 and _is_small(model, self.session):
            self._single = cpu_session(model, 1)
        self._lock = threading.Lock()
        self._binding: Any = None

    @staticmethod
    def find_device() -> None:
        return None

    def calls(self, feeds: Feeds) -> Calls:
        return Calls(partial(self.session.run, None, feeds))

    def outputs(self, feed: np.ndarray) -> list[Any]:
        return (self._single if len(feed) == 1 else self.session).run(None, {self._name: feed})

    def threads_for(self, batch: int) -> int:
        return 1 if batch == 1 and self._single is not self.session else self.threads

    def run(self, batch: np.ndarray) -> np.ndarray:
        if len(batch) != 1:
            return self.session.run(None, {self._name: batch})[0]
        if not self._lock.acquire(False):  # the buffers are in use, and waiting would cost more
            return self._single.run(None, {self._name: batch})[0]
        try:
            if self._binding is None:
                self._bind(batch)
            self._input[:] = batch.tobytes()  # quicker than numpy's own assignment
            self._single.run_with_iobinding(self._binding, self._options)
            return self._output.copy()
        finally:
            self._lock.release()

    def _bind(self, example: np.ndarray) -> None:
        inputs = example.copy()
        self._input = inputs.data.cast("B")
        self._output: np.ndarray = self._single.run(None, {self._name: example})[0].copy()
        binding = self._single.io_binding()
        for bind, name, array in (
            (binding.bind_input, self._name, inputs),
            (binding.bind_output, self._single.get_outputs()[0].name, self._output),
        ):
            bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
        # Options that are made once, and say that there is no GPU graph to look for, save 1 us.
        self._options = ort.RunOptions()
        self._options.add_run_config_entry("gpu_graph_id", "-1")
        self._binding = binding


def _is_small(model: ModelLike, session: Any) -> bool:
    sides = [side for spec in session.get_inputs() for side in spec.shape if isinstance(side, int)]
    return bool(np.prod(sides) <= _SMALL_INPUT) and model_size(model) < _SMALL_BYTES
