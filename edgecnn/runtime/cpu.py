"""Running a classifier on the CPU provider."""

from __future__ import annotations

import threading
from functools import partial
from typing import Any

import numpy as np

from .cores import usable_cores
from .engine import Calls, Engine, Feeds
from .session import ModelLike, cpu_session, ort


class CpuEngine(Engine):
    """Runs batches, from any number of threads. Single images go through buffers bound once."""

    def __init__(self, model: ModelLike, threads: int | None) -> None:
        self.threads = threads or usable_cores()
        self.session = cpu_session(model, self.threads)
        self._name = self.session.get_inputs()[0].name if self.session.get_inputs() else ""
        self._lock = threading.Lock()
        self._binding: Any = None

    @staticmethod
    def find_device() -> None:
        return None

    def calls(self, feeds: Feeds) -> Calls:
        return Calls(partial(self.session.run, None, feeds))

    def outputs(self, feed: np.ndarray) -> list[Any]:
        return self.session.run(None, {self._name: feed})

    def run(self, batch: np.ndarray) -> np.ndarray:
        if len(batch) != 1:
            return self.session.run(None, {self._name: batch})[0]
        if not self._lock.acquire(False):  # the buffers are in use, and waiting would cost more
            return self.session.run(None, {self._name: batch})[0]
        try:
            if self._binding is None:
                self._bind(batch)
            self._input[:] = batch.tobytes()  # quicker than numpy's own assignment
            self.session.run_with_iobinding(self._binding, self._options)
            return self._output.copy()
        finally:
            self._lock.release()

    def _bind(self, example: np.ndarray) -> None:
        inputs = example.copy()
        self._input = inputs.data.cast("B")
        self._output: np.ndarray = self.session.run(None, {self._name: example})[0].copy()
        binding = self.session.io_binding()
        for bind, name, array in (
            (binding.bind_input, self._name, inputs),
            (binding.bind_output, self.session.get_outputs()[0].name, self._output),
        ):
            bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
        # Options that are made once, and say that there is no GPU graph to look for, save 1 us.
        self._options = ort.RunOptions()
        self._options.add_run_config_entry("gpu_graph_id", "-1")
        self._binding = binding
