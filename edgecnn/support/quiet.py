"""Holding back what libraries say about their own internals."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hold back the converters' remarks about their own internals. Failures still raise."""
    level = logging.root.manager.disable
    guard = logging.NullHandler()  # or a library's first message would configure the root logger
    logging.root.addHandler(guard)
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)
        logging.root.removeHandler(guard)
