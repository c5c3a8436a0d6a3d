"""The CUDA path's own logic, with the CPU standing in for the device. tests/gpu uses a real one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edgecnn import Predictor, ProviderError
from edgecnn.runtime import cuda
from edgecnn.runtime.providers import CPU, CUDA
from edgecnn.runtime.session import create_session, ort, session_options
from edgecnn.support.zoo import LENET5_FILE
from tests.helpers import refused

without_cuda = pytest.mark.skipif(
    CUDA.onnxruntime_name in ort.get_available_providers(), reason="this is the GPU wheel"
)


@pytest.fixture
def sessions(monkeypatch):
    made = []

    def on_the_cpu(model, sizes):
        options = session_options(1)
        for name, size in sizes.items():
            options.add_free_dimension_override_by_name(name, size)
        made.append(sizes)
        return create_session(model, options, CPU.onnxruntime_name)

    monkeypatch.setattr(cuda, "require_cuda", lambda: None)
    monkeypatch.setattr(cuda, "cuda_session", on_the_cpu)
    monkeypatch.setattr(cuda.CudaGraph, "device", "cpu")
    return made


def test_fixed_buffers_give_each_caller_its_own_answer(sessions, digits):
    predictor, pixels = Predictor(LENET5_FILE, "cuda", max_batch=4), digits[0][:66, ..., None]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(predictor.run, np.split(pixels, 6)))
    np.testing.assert_allclose(np.concatenate(found), Predictor(LENET5_FILE).run(pixels), atol=1e-4)
    assert sessions == [{"batch": 1}, {"batch": 4}]


def test_int8_is_refused(sessions, exported):
    with pytest.raises(ProviderError, match="fp16"):
        Predictor(exported["int8"], "cuda")


@without_cuda
@pytest.mark.parametrize(
    "command", [["bench"], ["validate", LENET5_FILE], ["predict", LENET5_FILE, "x"]]
)
def test_the_cpu_wheel_stops_with_the_remedy(command):
    assert "pip install '.[cuda]'" in refused(*command, "--provider", "cuda")


@without_cuda
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_session_that_lands_on_the_cpu_is_refused(monkeypatch):
    monkeypatch.setattr(cuda, "require_cuda", lambda: None)
    with pytest.raises(ProviderError, match="CUDA cannot run"):
        Predictor(LENET5_FILE, "cuda")
