from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import edgecnn
from edgecnn.runtime.cuda_setup import require_cuda

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module", autouse=True)
def gpu():
    try:
        require_cuda()
    except edgecnn.ProviderError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    report = edgecnn.export("lenet5", provider="cuda", out=tmp_path_factory.mktemp("cuda"))
    assert all(file.latency_ms for file in report.files)
    return {file.precision: file.path for file in report.files}


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_parity(files, precision):
    """fp32's tolerance is tight enough to fail with TF32 on."""
    assert edgecnn.validate(files[precision], provider="cuda").failures == ()


def test_replays_follow_their_input_from_many_threads(files, digits):
    predictor, pixels = (
        edgecnn.Predictor(files["fp32"], "cuda", max_batch=4),
        digits[0][:99, ..., None],
    )
    with ThreadPoolExecutor(4) as pool:
        found = np.concatenate(list(pool.map(predictor.run, np.split(pixels, 11))))
    np.testing.assert_allclose(found, edgecnn.Predictor(files["fp32"]).run(pixels), atol=1e-3)


def test_bench_times_with_and_without_copies(files):
    report = edgecnn.bench(files["fp16"], provider="cuda", batch=[1, 8], seconds=0.1)
    assert report.machine.gpu
    assert {timing.provider for timing in report.timings} == {"CUDAExecutionProvider"}
    assert all(timing.without_copies.runs for timing in report.timings)


def test_training(digits, tmp_path):
    np.savez(tmp_path / "digits.npz", x=digits[0], y=digits[1])
    out = tmp_path / "net.safetensors"
    assert (
        edgecnn.train("lenet5", data=tmp_path / "digits.npz", out=out, device="cuda").val_accuracy
        > 85
    )
