"""Reading what goes into and out of a module's parts."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import nn


@contextmanager
def watching(modules: Mapping[Any, nn.Module], watch: Callable[..., Any]) -> Iterator[None]:
    """Call ``watch(key, input, output)`` after each of `modules`. It may return a new output."""
    with ExitStack() as stack:
        for key, module in modules.items():
            hook = lambda _, inputs, output, key=key: watch(key, inputs[0], output)  # noqa: E731
            stack.enter_context(module.register_forward_hook(hook))
        yield
