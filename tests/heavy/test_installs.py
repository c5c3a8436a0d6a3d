"""The package as users install it, and its files on other runtimes and processors."""

import shutil
import site
import sys
import tomllib
import zipfile

import numpy as np
import pytest

from edgecnn import Predictor
from edgecnn.support.zoo import DIGITS
from tests.helpers import ROOT, environment, photo, program, provided, run

pytestmark = pytest.mark.heavy

ANSWER = """
import sys, numpy
from edgecnn import Predictor
model, pixels, out, provider = sys.argv[1:]
predictor = Predictor(model, provider, 1)
assert predictor.self_check().passed
numpy.save(out, predictor.run(numpy.load(pixels)))
"""


def outputs_under(interpreter, model, pixels, folder, provider="cpu"):
    np.save(folder / "in.npy", pixels)
    run(*interpreter, "-c", ANSWER, model, "in.npy", "out.npy", provider, cwd=folder)
    return np.load(folder / "out.npy")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_has_one_top_level_package(wheel):
    tops = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"edgecnn"}


def borrow_the_rest(folder):
    """Let an environment see this one's packages, as PyTorch would take gigabytes again."""
    packages = next(folder.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    return packages


def floors():
    """The oldest series of each package that pyproject.toml allows on a board."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [need.replace(">=", "==") + ".*" for need in project["dependencies"]]


def test_the_main_job_from_the_wheel(wheel, tmp_path):
    programs = environment(tmp_path / "env", "--no-deps", wheel)
    packages = borrow_the_rest(tmp_path / "env")
    where = run(programs / "python", "-c", "import edgecnn; print(edgecnn.__file__)", cwd=tmp_path)
    assert where.startswith(str(packages))
    for command in (
        "export lenet5",
        "validate exports/lenet5.int8.onnx",
        "package exports/lenet5.int8.onnx --target server --out app",
        "report exports/lenet5.fp32.onnx --out page.html",
    ):
        run(programs / "edgecnn", *command.split(), cwd=tmp_path)
    # Started in the checkout, Python imports the sources, and has to find the zoo beside them.
    run(programs / "python", "-m", "edgecnn", "inspect", "lenet5", cwd=ROOT)


def test_python_310_with_the_oldest_runtime(wheel, exported, resnet, modern, digits, tmp_path):
    needs = wheel, "onnxruntime==1.17.3", *floors()
    programs = environment(tmp_path / "env", *needs, interpreter=provided("PYTHON310"))
    photos = np.stack([np.asarray(photo(224, 224, seed)) for seed in range(2)])
    cases = [(model, digits[0][..., None]) for model in exported.values()]
    for model, pixels in (*cases, (resnet, photos), modern):
        found = outputs_under([programs / "python"], model, pixels, tmp_path)
        expected = Predictor(model).run(pixels)
        assert np.linalg.norm(found - expected) < 0.03 * np.linalg.norm(expected)
    photo().save(tmp_path / "photo.png")
    edgecnn = programs / "edgecnn"
    run(edgecnn, "predict", resnet, "photo.png", cwd=tmp_path)
    run(edgecnn, "bench", "--seconds=0.1", "--images=photo.png", cwd=tmp_path)
    assert "[openvino]" in run(edgecnn, "doctor", cwd=tmp_path)
    assert "self-check" in run(edgecnn, "validate", resnet, cwd=tmp_path)
    gate = "--against", exported["fp32"], "--data", DIGITS, "--min-accuracy=98"
    assert "PASSED (within)" in run(edgecnn, "validate", exported["int8"], *gate, cwd=tmp_path)
    run(edgecnn, "package", resnet, "--target=server", "--out=app", cwd=tmp_path)
    assert "Python 3.14" in run(edgecnn, "export", "lenet5", "--data", DIGITS, cwd=tmp_path, code=2)


def test_int8_without_vnni(exported, resnet, modern, digits, tmp_path):
    haswell = program("qemu-x86_64"), "-cpu", "Haswell", sys.executable
    for model, pixels in [
        (exported["int8"], digits[0][:200, ..., None]),
        (resnet, np.asarray(photo(224, 224))[None]),
        modern,
    ]:
        found = outputs_under(haswell, model, pixels, tmp_path)
        np.testing.assert_allclose(found, Predictor(model).run(pixels), atol=1e-4)
    found, expected = (
        outputs_under(haswell, *modern, tmp_path, "openvino"),
        Predictor(modern[0], "openvino").run(modern[1]),
    )
    assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected)


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine may have a GPU")
def test_the_gpu_wheel_never_runs_on_the_cpu_as_cuda(wheel, exported, tmp_path):
    programs, model = environment(tmp_path / "env", wheel, "onnxruntime-gpu"), exported["fp16"]
    edgecnn = programs / "edgecnn"
    listed = "import onnxruntime; print(onnxruntime.get_available_providers())"
    assert "CUDAExecutionProvider" in run(programs / "python", "-c", listed)
    assert "onnxruntime-gpu" in run(edgecnn, "doctor", cwd=tmp_path)
    for command in (["bench", model], ["validate", model], ["predict", model, "any.png"]):
        said = run(edgecnn, *command, "--provider=cuda", code=2, cwd=tmp_path)
        assert said.count("\n") == 1 and "NVIDIA driver" in said
    # Past the check for a driver, ONNX Runtime itself would fall back to the CPU.
    script = "import sys, edgecnn; from edgecnn.runtime import cuda\n"
    script += "cuda.require_cuda = lambda: None; edgecnn.Predictor(sys.argv[1], 'cuda')"
    assert "ProviderError" in run(programs / "python", "-c", script, model, code=1, cwd=tmp_path)
