import os
import sys

import numpy as np
import pytest

import edgecnn
from edgecnn.support.zoo import LENET5_FILE
from tests.helpers import ROOT, cli, environment, json_lines, program, provided, refused, run

PI_4_CORE = (
    "processor\t: {}\nFeatures\t: fp asimd crc32\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
    "CPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n"
)


def test_the_package_holds_the_runtime_itself(tmp_path):
    assert cli("package", LENET5_FILE, "--target=python", "--out", tmp_path / "app").code == 0
    for source in (ROOT / "edgecnn" / "runtime").glob("*.py"):
        copy = tmp_path / "app" / "lenet5_model" / "runtime" / source.name
        assert copy.read_bytes() == source.read_bytes()
    command = sys.executable, "-m", "lenet5_model"
    assert json_lines(run(*command, "self-test", cwd=tmp_path / "app"))[0]["passed"]
    assert "none.png" in run(*command, "predict", "none.png", cwd=tmp_path / "app", code=2)


def test_pictures_of_no_class(wary, tmp_path):
    edgecnn.package(wary.model, target="python", out=tmp_path, name="net")
    lines = json_lines(run(sys.executable, "-m", "net", "predict", *wary.pictures, cwd=tmp_path))
    assert [line["known"] for line in lines] == [True, False]


def test_nothing_is_overwritten_and_names_stay_names(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    command = "package", LENET5_FILE, "--target=python", "--out"
    assert "not empty" in refused(*command, tmp_path)
    assert "--name" in refused(*command, tmp_path / "app", '--name=x"; import os')
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


@pytest.mark.heavy
def test_installed_beside_an_old_runtime(real, tmp_path):
    edgecnn.package(real.model, target="python", out=tmp_path / "app", name="net")
    old = "onnxruntime==1.17.3", "numpy<2", "pillow==10.1.0"
    programs = environment(tmp_path / "env", *old, interpreter=provided("PYTHON310"))
    run(programs / "python", tmp_path / "app" / "install.py")
    assert "onnxruntime==1.17.3" in run(programs / "pip", "freeze")
    run(programs / "net", "self-test")
    assert json_lines(run(programs / "net", "bench"))[0]["p50_ms"] > 0
    found = [line["index"] for line in json_lines(run(programs / "net", "predict", *real.images))]
    assert np.mean(found == real.answers) >= 0.99


@pytest.mark.heavy
def test_the_offline_build_on_emulated_arm(real, tmp_path):
    root, app, site = (tmp_path / name for name in ("root", "app", "site"))
    # ONNX Runtime crashes on the host's cpuinfo, and the emulator looks in this root first.
    (root / "proc").mkdir(parents=True)
    (root / "proc/cpuinfo").write_text("".join(map(PI_4_CORE.format, range(os.cpu_count()))))
    for part in ("lib", "usr"):
        (root / part).symlink_to(provided("ARM64") / part)
    edgecnn.package(real.model, target="python", out=app, name="net", platform="linux-aarch64")
    for wheel in (app / "wheels").iterdir():
        run(sys.executable, "-m", "zipfile", "--extract", wheel, site)
    arm = program("qemu-aarch64"), "-cpu", "cortex-a72", "-L", root, root / "usr/bin/python3.11"
    step = 5 if real.images[0].suffix == ".png" else 70  # a photo takes seconds in the emulator
    lines = json_lines(run(*arm, "-m", "net", "predict", *real.images[::step], cwd=site))
    assert [line["index"] for line in lines] == list(real.answers[::step])
