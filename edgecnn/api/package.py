"""`edgecnn.package`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from ..bundle.targets import PLATFORMS, TARGETS, add_wheels, check_model, fill, package_name
from ..runtime.errors import InputError, check_choice
from ..support.outputs import PathLike, claim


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
    name, folder = package_name(Path(file), name), Path(out).resolve()
    with claim(
        [folder],
        replaceable=lambda path: path.is_dir() and not any(path.iterdir()),
        refusal="is not empty. Remove it, or pass another --out.",
    ) as outputs:
        check_model(Path(file), target)
        fill(target, Path(file), outputs.scratch / "app", name)
        if platform:
            add_wheels(outputs.scratch / "app", platform, python_version)
        outputs.publish(outputs.scratch / "app", folder)
    return Package(Path(out), target, name if target == "python" else None)
