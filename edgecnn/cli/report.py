"""`edgecnn report`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import edgecnn

from . import options as shared

if TYPE_CHECKING:
    from ..api.report import Report


def report(
    files: Annotated[list[Path], Argument(metavar="FILE.onnx...")],
    out: Annotated[Path, Option(metavar="FILE.html", help="The page to write.")],
    data: Annotated[str | None, Option(help="Images to compare on. Labels are optional.")] = None,
    images: Annotated[int, Option(help="The most images to use.")] = 1000,
    threads: shared.Threads = None,
    force: shared.Force = False,
    as_json: shared.Json = False,
) -> None:
    """Compare model files on one HTML page."""
    from .output import present

    work = partial(
        edgecnn.report, *files, out=out, data=data, images=images, threads=threads, force=force
    )
    present(work, _show, as_json)


def _show(result: "Report") -> None:
    from .output import print_lines

    print_lines([f"Wrote {result.page}."])
