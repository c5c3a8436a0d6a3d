"""Interleaved rounds, and the ratios that they give."""

import statistics
import time

import numpy as np

from edgecnn.measure.latency import time_turn

# A stock ONNX Runtime session's threads spin for some 50 ms after a run, and would slow whichever
# engine came next.
REST_SECONDS = 0.12


def race(calls, rounds, turn=0.05):
    """Each call's median seconds in each round."""
    times = {name: [] for name in calls}
    for number in range(rounds + 1):
        for name, call in calls.items():
            time.sleep(REST_SECONDS)
            seconds = float(np.median(time_turn(call, turn)))
            if number:  # the first round warms up
                times[name].append(seconds)
    return {name: np.array(found) for name, found in times.items()}


def fastest(configurations):
    """The best of one engine's configurations."""
    if len(configurations) == 1:
        return configurations[0]
    times = race(dict(enumerate(configurations)), 5)
    return configurations[min(times, key=lambda index: statistics.median(times[index]))]


def ratio(theirs, ours):
    """How many times faster we were: the median over rounds, and its quartiles."""
    low, middle, high = np.percentile(theirs / ours, [25, 50, 75])
    return f"{middle:.2f} ({low:.2f}-{high:.2f})"
