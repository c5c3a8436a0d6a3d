"""Each target's folder: its sources as they are, the model, and whatever else it needs to run."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from .. import runtime
from ..runtime.errors import RequirementError
from ..support.progress import say
from ..support.zoo import shipped

TARGETS = ("python", "cpp", "web", "server")
PLATFORMS = {"linux-aarch64": "aarch64", "linux-x86_64": "x86_64"}
PLACEHOLDER = "edgecnn_model"
_WEB_RUNTIME = "onnxruntime-web@1.31.1"
_WEB_FILES = ("ort.wasm.min.mjs", "ort-wasm-simd-threaded.mjs", "ort-wasm-simd-threaded.wasm")
_LITTER = shutil.ignore_patterns("__pycache__", "build")


def fill(target: str, model: Path, folder: Path, name: str) -> None:
    """Create `folder`. `name`, an identifier, is that of the Python package."""
    shutil.copytree(shipped("deploy") / target, folder, ignore=_LITTER)
    home = folder
    if target == "python":
        home = (folder / PLACEHOLDER).rename(folder / name)
        for path in filter(Path.is_file, folder.rglob("*")):
            path.write_text(path.read_text("utf-8").replace(PLACEHOLDER, name), "utf-8")
    if target in ("python", "server"):
        shutil.copytree(Path(runtime.__file__).parent, home / "runtime", ignore=_LITTER)
    if target == "web":
        _add_web_runtime(folder / "ort")
    shutil.copyfile(model, home / "model.onnx")


def add_wheels(folder: Path, platform: str, python: str) -> None:
    """Put the package's own wheel, and all that it needs on `platform`, in ``folder/wheels``."""
    pip, wheels = [sys.executable, "-m", "pip"], folder / "wheels"
    say(f"Downloading wheels for {platform} and Python {python}")
    with tempfile.TemporaryDirectory() as scratch:  # a build leaves files beside its sources
        sources = shutil.copytree(folder, Path(scratch) / "sources")
        _run("building the wheel", *pip, "wheel", "--no-deps", "-w", wheels, sources)
    # Up to glibc 2.31, that of Raspberry Pi OS Bullseye and of JetPack 5.
    tags = [f"manylinux_2_{minor}" for minor in range(17, 32)] + ["manylinux2014"]
    options = [f"--platform={tag}_{PLATFORMS[platform]}" for tag in tags]
    options += [f"--python-version={python}", "--only-binary=:all:", f"--dest={wheels}"]
    _run("downloading wheels", *pip, "download", *options, f"{next(wheels.iterdir())}[cpu]")


def _add_web_runtime(folder: Path) -> None:
    npm = shutil.which("npm")
    if npm is None:
        raise RequirementError("The web target fetches onnxruntime-web with npm. Install Node.js.")
    say(f"Fetching {_WEB_RUNTIME}")
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        _run(f"fetching {_WEB_RUNTIME}", npm, "pack", _WEB_RUNTIME, "--pack-destination", scratch)
        with tarfile.open(next(Path(scratch).glob("*.tgz"))) as archive:
            for name in _WEB_FILES:
                file = archive.extractfile(f"package/dist/{name}")
                assert file
                # Many servers do not know that .mjs is JavaScript, and browsers then refuse it.
                (folder / name.replace(".mjs", ".js")).write_bytes(file.read())


def _run(what: str, *command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "error" in line.lower()]
        raise RequirementError(f"{what} failed ({(errors or [done.stderr.strip()])[0][:300]})")
