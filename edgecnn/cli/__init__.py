"""The command line. Commands import their work only when they run, to keep `--help` quick."""

import os
import signal
import sys
import warnings

import typer

from ..runtime.errors import CheckError, EdgeCNNError, first_line
from . import (
    bench,
    doctor,
    export,
    fit,
    inspect,
    optimize,
    package,
    predict,
    report,
    train,
    validate,
)

app = typer.Typer(
    help="Take a PyTorch CNN to a small device as one verified ONNX file.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    fit.fit,
    export.export,
    validate.validate,
    bench.bench,
    predict.predict,
    train.train,
    optimize.optimize,
    inspect.inspect,
    report.report,
    package.package,
    doctor.doctor,
):
    app.command()(_command)


def main() -> None:
    """Exit 0 on success, 1 on a failed check, and 2 on bad input or a missing requirement."""
    warnings.filterwarnings("ignore", module="PIL")  # what matters among them becomes an error
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if os.environ.get("RANK", "0") == "0":  # torchrun's other processes have nothing to clean up
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="edgecnn")
    except (EdgeCNNError, OSError, MemoryError) as error:
        from .output import print_error

        message = str(error) if isinstance(error, EdgeCNNError) else first_line(error)
        file = getattr(error, "filename", None)
        print_error(f"{file}: {message}" if file else message)
        sys.exit(1 if isinstance(error, CheckError) else 2)
