"""`edgecnn.package`."""

from __future__ import annotations

import keyword
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from ..bundle.targets import PLATFORMS, TARGETS, add_wheels, fill
from ..runtime.errors import CheckError, InputError, ModelError, check_choice
from ..runtime.predictor import Predictor
from ..runtime.session import model_contents
from ..support.files import PathLike, staging


@dataclass(frozen=True)
class Package:
    """`name` is that of the Python package and its command, for the python target."""

    folder: Path
    target: str
    name: str | None


def package(
    file: PathLike,
    *,
    target: str,
    out: PathLike,
    name: str | None = None,
    platform: str | None = None,
    python_version: str = "3.11",
) -> Package:
    """Write a folder that runs a model file by itself.

    Args:
        file: A model file.
        target: ``"python"``, ``"cpp"``, ``"web"`` or ``"server"``.
        out: The folder, which must be new or empty.
        name: The Python package's name. By default the file's, with ``_model`` added.
        platform: ``"linux-aarch64"`` or ``"linux-x86_64"``: add wheels for an offline install.
        python_version: The Python that those wheels are for.
    """
    check_choice("target", target, TARGETS)
    if platform is not None:
        check_choice("platform", platform, tuple(PLATFORMS))
    if (platform or name) and target != "python":
        raise InputError("--platform and --name are for the python target")
    if not re.fullmatch(r"3\.[1-9][0-9]", python_version):
        raise InputError(f"the Python version must be 3.10 or later; got {python_version!r}")
    name = name or _default_name(Path(file))
    taken = {*sys.stdlib_module_names, *keyword.kwlist, "numpy", "onnxruntime", "edgecnn", "wheels"}
    if not re.fullmatch(r"[a-z]([a-z0-9_]{0,60}[a-z0-9])?", name) or name in taken:
        raise InputError(f"{name!r} cannot name a Python package; pass another with --name")
    folder = Path(out).resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{out} is not empty. Remove it, or pass another --out.")
    _check_model(Path(file), target)
    with staging(folder.parent) as scratch:
        fill(target, Path(file), scratch / "app", name)
        if platform:
            add_wheels(scratch / "app", platform, python_version)
        (scratch / "app").replace(folder)
    return Package(Path(out), target, name if target == "python" else None)


def _default_name(file: Path) -> str:
    words = re.findall("[a-z0-9]+", file.name.split(".")[0].lower()[:50])
    return "_".join(
        [*words, "model"] if words and words[0][0].isalpha() else ["model", *words, "app"]
    )


def _check_model(file: Path, target: str) -> None:
    predictor = Predictor(file)
    if model_contents(file).external_files:
        raise ModelError(f"{file}: its weights are in other files; export it again")
    if target in ("cpp", "web") and predictor.card.input != "uint8-nhwc":
        raise ModelError(f"{file}: the {target} target needs a file exported without --input")
    if not predictor.self_check().passed:
        raise CheckError(f"{file} fails its own self-check")
