"""The choice of threads, against a clock that each call moves by a set time."""

from types import SimpleNamespace

import numpy as np
import pytest

from edgecnn.runtime import threads

ONE, MANY = np.zeros((1, 1)), np.zeros((4, 1))


@pytest.fixture
def machine(monkeypatch):
    state = SimpleNamespace(now=0.0, seconds={}, used=[])
    monkeypatch.setattr(threads, "perf_counter", lambda: state.now)
    monkeypatch.setattr(threads, "_is_small", lambda *_: False)

    def engine(model, count):
        def run(batch):
            state.now += state.seconds[count]
            state.used.append(count)
            return batch

        return SimpleNamespace(run=run, threads=count, session=None, has_fixed_shapes=False)

    state.auto = threads.AutoThreads(engine, b"", 8)
    state.call = lambda times: [state.auto.run(ONE) for _ in range(times)]
    return state


@pytest.mark.parametrize("best", [1, 2, 4, 8])
def test_single_images_find_the_fastest_count_and_batches_keep_all(machine, best):
    machine.seconds = {n: 1e-3 * (1 + 0.2 * abs(np.log2(n / best))) for n in (1, 2, 4, 8)}
    machine.call(6000)
    assert machine.auto.threads_for(1) == best and machine.used[3000:].count(best) >= 0.99 * 3000
    machine.auto.run(MANY)
    assert machine.used[-1] == machine.auto.threads_for(4) == 8


def test_it_follows_a_lasting_change_and_no_brief_one(machine):
    machine.seconds = {8: 1e-3, 4: 2e-3, 2: 3e-3, 1: 4e-3}
    for seconds, calls, best in [(9e-3, 30, 8), (1e-3, 100, 8), (9e-3, 300, 4)]:
        machine.seconds[8] = seconds
        machine.call(calls)
        assert machine.auto.threads_for(1) == best


def test_a_large_model_is_never_opened_twice(machine):
    machine.seconds = {8: 0.03}
    machine.call(2500)
    assert set(machine.used) == {8}
