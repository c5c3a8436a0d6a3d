"""Timing in interleaved rounds, so that a machine's drift touches every contender alike."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import perf_counter
from typing import TypeVar

import numpy as np

K = TypeVar("K")
_TURN_SECONDS = 0.02  # long enough to warm the caches, and short beside a machine's drift
_FEWEST_ROUNDS = 5  # a median of five survives two disturbed rounds


@dataclass(frozen=True)
class Latency:
    """Milliseconds for one call, over `runs` calls."""

    p50: float
    p90: float
    p99: float
    mean: float
    runs: int

    @classmethod
    def of(cls, seconds: np.ndarray) -> Latency:
        p50, p90, p99 = map(float, np.percentile(seconds, [50, 90, 99]) * 1e3)
        return cls(p50, p90, p99, float(seconds.mean() * 1e3), len(seconds))


def time_turn(call: Callable[[], object], seconds: float = _TURN_SECONDS) -> np.ndarray:
    """Call for about `seconds`, at least once. Returns each call's duration."""
    durations, end = array("d"), perf_counter() + seconds
    while True:
        start = perf_counter()
        call()
        now = perf_counter()
        durations.append(now - start)
        if now >= end:
            return np.array(durations)


def measure_latency(calls: Mapping[K, Callable[[], object]], seconds: float) -> dict[K, Latency]:
    """Warm up, then give the calls short turns until each has had about `seconds`."""
    return {key: Latency.of(found) for key, found in sample_latency(calls, seconds).items()}


def sample_latency(calls: Mapping[K, Callable[[], object]], seconds: float) -> dict[K, np.ndarray]:
    """`measure_latency`, with every call's duration in seconds."""
    return {key: np.concatenate(turns) for key, turns in time_rounds(calls, seconds).items()}


def time_rounds(
    calls: Mapping[K, Callable[[], object]],
    seconds: float,
    fewest: int = _FEWEST_ROUNDS,
    turn: float = _TURN_SECONDS,
) -> dict[K, list[np.ndarray]]:
    """`sample_latency`, with the durations of each round apart."""
    for call in calls.values():
        call()
        time_turn(call, turn)
    turns: dict[K, list[np.ndarray]] = {key: [] for key in calls}
    rounds, end = 0, perf_counter() + seconds * len(calls)
    while rounds < fewest or perf_counter() < end:
        for key, call in calls.items():
            turns[key].append(time_turn(call, turn))
        rounds += 1
    return turns
