"""Running a classifier on the CPU provider."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from .cores import usable_cores
from .session import ModelLike, cpu_session, model_size, ort

# A model this small answers one image before a second thread has woken.
_SMALL_BYTES = 1 << 19
_SMALL_INPUT = 64 * 64


class CpuEngine:
    """Runs batches, from any number of threads. Single images go through buffers bound once."""

    def __init__(self, model: ModelLike, threads: int | None) -> None:
        self.threads = threads or usable_cores()
        self.session = self._single = cpu_session(model, self.threads)
        self._name = self.session.get_inputs()[0].name if self.session.get_inputs() else ""
        if threads is None and self.threads > 1 and _is_small(model, self.session):
            self._single = cpu_session(model, 1)
        self._lock = threading.Lock()
        self._binding: Any = None

    def threads_for(self, batch: int) -> int:
        """The threads that a batch of this size runs on."""
        return 1 if batch == 1 and self._single is not self.session else self.threads

    def run(self, batch: np.ndarray) -> np.ndarray:
        """The model's first output, in an array that no later call touches."""
        if len(batch) != 1:
            return self.session.run(None, {self._name: batch})[0]
        if not self._lock.acquire(False):  # the buffers are in use, and waiting would cost more
            return self._single.run(None, {self._name: batch})[0]
        try:
            if self._binding is None:
                self._bind(batch)
            self._input[...] = batch
            self._launch(*self._arguments)
            return self._output.copy()
        finally:
            self._lock.release()

    def _bind(self, example: np.ndarray) -> None:
        self._input = example.copy()
        self._output: np.ndarray = self._single.run(None, {self._name: example})[0].copy()
        binding = self._single.io_binding()
        for bind, name, array in (
            (binding.bind_input, self._name, self._input),
            (binding.bind_output, self._single.get_outputs()[0].name, self._output),
        ):
            bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
        # The public wrapper's checks, which concern WebGPU, cost LeNet-5 a tenth of its time.
        self._launch = self._single._sess.run_with_iobinding
        self._arguments = binding._iobinding, ort.RunOptions()
        self._binding = binding


def _is_small(model: ModelLike, session: Any) -> bool:
    sides = [side for spec in session.get_inputs() for side in spec.shape if isinstance(side, int)]
    return model_size(model) < _SMALL_BYTES and bool(np.prod(sides) <= _SMALL_INPUT)
