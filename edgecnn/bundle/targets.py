"""Each target's folder: its sources as they are, the model, and whatever else it needs to run."""

from __future__ import annotations

import keyword
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from .. import runtime
from ..runtime.errors import CheckError, InputError, ModelError, RequirementError
from ..runtime.predictor import Predictor
from ..runtime.session import model_contents
from ..support.outputs import temporary_folder
from ..support.progress import say
from ..support.zoo import shipped

TARGETS = ("python", "cpp", "web", "server")
PLATFORMS = {"linux-aarch64": "aarch64", "linux-x86_64": "x86_64"}
PLACEHOLDER = "edgecnn_model"
_WEB_RUNTIME = "onnxruntime-web@1.31.1"
_WEB_FILES = ("ort.wasm.min.mjs", "ort-wasm-simd-threaded.mjs", "ort-wasm-simd-threaded.wasm")
_LITTER = shutil.ignore_patterns("__pycache__", "build")


def package_name(file: Path, name: str | None) -> str:
    """`name` if it can be a Python package's, or without one the file's with ``_model`` added."""
    if not name:
        words = re.findall("[a-z0-9]+", file.name.split(".")[0].lower()[:50])
        starts_well = words and words[0][0].isalpha()
        name = "_".join([*words, "model"] if starts_well else ["model", *words, "app"])
    taken = {*sys.stdlib_module_names, *keyword.kwlist, "numpy", "onnxruntime", "edgecnn", "wheels"}
    if not re.fullmatch(r"[a-z]([a-z0-9_]{0,60}[a-z0-9])?", name) or name in taken:
        raise InputError(f"{name!r} cannot name a Python package; pass another with --name")
    return name


def check_model(file: Path, target: str) -> None:
    """Raise unless the app can run `file`."""
    predictor = Predictor(file)
    if model_contents(file).external_files:
        raise ModelError(f"{file}: its weights are in other files; export it again")
    if target in ("cpp", "web") and predictor.card.input != "uint8-nhwc":
        raise ModelError(f"{file}: the {target} target needs a file exported without --input")
    if not predictor.self_check().passed:
        raise CheckError(f"{file} fails its own self-check")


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
    with temporary_folder() as scratch:  # a build leaves files beside its sources
        sources = shutil.copytree(folder, scratch / "sources")
        _run("building the wheel", *pip, "wheel", "--no-deps", "-w", wheels, sources)
    # Up to glibc 2.31, that of Raspberry Pi OS Bullseye and of JetPack 5.
    tags = [f"manylinux_2_{minor}" for minor in range(17, 32)] + ["manylinux2014"]
    options = [f"--platform={tag}_{PLATFORMS[platform]}" for tag in tags]
    options += [f"--python-version={python}", "--only-binary=:all:", f"--dest={wheels}"]
    _run("downloading wheels", *pip, "download", *options, f"{next(wheels.iterdir())}[cpu]")


def _add_web_runtime(folder: Path) -> None:
    npm = shutil.which("npm")
    if npm is None:
        raise RequirementError(
            "The web target fetches onnxruntime-web with npm. Install Node.js 26."
        )
    say(f"Fetching {_WEB_RUNTIME}")
    folder.mkdir()
    with temporary_folder() as scratch:
        _run(f"fetching {_WEB_RUNTIME}", npm, "pack", _WEB_RUNTIME, "--pack-destination", scratch)
        with tarfile.open(next(scratch.glob("*.tgz"))) as archive:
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
