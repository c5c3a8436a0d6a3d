"""The default number of threads for single images, which is found by timing the app's own calls.

On a small network, waking threads can cost more than they save. Whether it does depends on the
processor, on what else it runs and on the pace of the calls, so no rule fixed in advance holds.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from .cores import usable_cores
from .engine import Calls, Engine, Feeds
from .providers import Provider
from .session import ModelLike, model_size

# A model this small answers one image before a second thread has woken, so it needs no trial.
_SMALL_BYTES, _SMALL_INPUT = 1 << 19, 64 * 64
_LONG_CALL = 0.02  # seconds; a call this long always gains from all the cores
_TURN = 5  # calls that each count gets in a trial, whose median ignores the first, cold one
# The calls between trials double while one count wins, until they stay out of the 99th percentile.
_SHORTEST_WAIT, _LONGEST_WAIT = 16, 1024
_LOSSES_TO_GO = 3  # in a row, since another program may hold a core for a trial or two
_CLEAR_WIN = 1.03  # less is within the noise of a turn


def open_engine(provider: Provider, model: ModelLike, threads: int | None) -> Engine:
    if threads is None and not provider.is_gpu and usable_cores() > 1:
        return AutoThreads(provider.engine, model, usable_cores())
    return provider.engine(model, threads)


class AutoThreads(Engine):
    """Batches run on all the cores. Single images run on all, or on a half, a quarter and so on.

    Now and then, the best count and its two neighbours each get a turn of the real calls.
    """

    def __init__(self, kind: Callable[[ModelLike, int], Engine], model: ModelLike, cores: int):
        self._open, self._batches = partial(kind, model), kind(model, cores)
        self.session, self.threads = self._batches.session, cores
        self.has_fixed_shapes = self._batches.has_fixed_shapes
        self._counts = [cores >> halvings for halvings in range(cores.bit_length())]
        self._engines, self._single = {cores: self._batches}, self._batches
        self._lock, self._calls_left = threading.Lock(), 0.0
        self._losses, self._wait = 0, _SHORTEST_WAIT
        self._turns: dict[int, list[float]] = {cores: []}
        if _is_small(model, self.session):
            self._single, self._calls_left = self._open(1), math.inf

    @property
    def full_batch(self) -> int:
        return self._batches.full_batch

    @full_batch.setter
    def full_batch(self, size: int) -> None:
        self._batches.full_batch = size

    @staticmethod
    def find_device() -> None:
        return None

    def calls(self, feeds: Feeds) -> Calls:
        return self._batches.calls(feeds)

    def threads_for(self, batch: int) -> int:
        return self._single.threads if batch == 1 else self.threads

    def run(self, batch: np.ndarray) -> np.ndarray:
        return self._routed(len(batch), lambda engine: engine.run(batch))

    def outputs(self, feed: np.ndarray) -> list[Any]:
        return self._routed(len(feed), lambda engine: engine.outputs(feed))

    def _routed(self, images: int, call: Callable[[Engine], Any]) -> Any:
        if images != 1:
            return call(self._batches)
        self._calls_left -= 1
        return call(self._single) if self._calls_left > 0 else self._on_trial(call)

    def _on_trial(self, call: Callable[[Engine], Any]) -> Any:
        if not self._lock.acquire(blocking=False):  # another caller is being timed
            return call(self._single)
        try:
            count = next(count for count, turn in self._turns.items() if len(turn) < _TURN)
            if count not in self._engines:
                self._engines[count] = self._open(count)
            start = perf_counter()
            result = call(self._engines[count])
            self._turns[count].append(perf_counter() - start)
            if len(self._turns[count]) == _TURN:
                self._after_turn()
            return result
        finally:
            self._lock.release()

    def _after_turn(self) -> None:
        best = self._single.threads
        place = self._counts.index(best)
        near = self._counts[max(place - 1, 0) : place + 2]
        times = {count: sorted(turn)[_TURN // 2] for count, turn in self._turns.items()}
        is_long = best == self.threads and times[best] > _LONG_CALL
        if not is_long and (waiting := [count for count in near if count not in times]):
            self._turns[waiting[0]] = []
            return
        times[best] /= _CLEAR_WIN
        winner = min(times, key=times.__getitem__)
        if winner == best:
            self._losses, self._wait = 0, min(2 * self._wait, _LONGEST_WAIT)
        else:
            self._losses, self._wait = (self._losses + 1) % _LOSSES_TO_GO, _SHORTEST_WAIT
            self._single = self._single if self._losses else self._engines[winner]
        self._turns, self._calls_left = {self._single.threads: []}, self._wait
        self._engines = {n: e for n, e in self._engines.items() if n in (*near, self.threads)}


def _is_small(model: ModelLike, session: Any) -> bool:
    sides = [side for spec in session.get_inputs() for side in spec.shape if isinstance(side, int)]
    return bool(np.prod(sides) <= _SMALL_INPUT) and model_size(model) < _SMALL_BYTES
