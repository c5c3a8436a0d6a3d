"""`edgecnn package`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import edgecnn

from . import options as shared

if TYPE_CHECKING:
    from ..api.package import Package


def package(
    file: shared.File,
    target: Annotated[str, Option(metavar="python|cpp|web|server", help="The kind of app.")],
    out: Annotated[Path, Option(help="A new or empty folder.")],
    name: Annotated[str | None, Option(help="The Python package's name.")] = None,
    platform: Annotated[
        str | None,
        Option(metavar="linux-aarch64|linux-x86_64", help="Add wheels for an offline install."),
    ] = None,
    python_version: Annotated[str, Option(help="The Python that those wheels are for.")] = "3.11",
    as_json: shared.Json = False,
) -> None:
    """Write an app that runs a model file."""
    from .output import present

    work = partial(
        edgecnn.package,
        file,
        target=target,
        out=out,
        name=name,
        platform=platform,
        python_version=python_version,
    )
    present(work, _show, as_json)


def _show(result: "Package") -> None:
    from .output import print_lines

    print_lines([f"Wrote {result.folder}. Its README.md says how to run and test it."])
