"""The exceptions that edgecnn raises on purpose. Each message names the cause."""

from collections.abc import Sequence


class EdgeCNNError(Exception):
    """Base of every error that a user can act on."""


class InputError(EdgeCNNError, ValueError):
    """An argument or a file cannot be used."""


class ImageError(InputError):
    """An image cannot be read, or its meaning is unclear."""


class ModelError(InputError):
    """A model file, its card or its weights cannot be used."""


class DataError(InputError):
    """A data set cannot be read, or does not fit the model."""


class RequirementError(EdgeCNNError, ImportError):
    """A package that the job needs is not installed."""


class ProviderError(EdgeCNNError, RuntimeError):
    """The requested provider cannot run the model on this machine."""


class CheckError(EdgeCNNError):
    """The work ran, and its result is not good enough to keep."""

    def __init__(self, message: str, report: object = None) -> None:
        super().__init__(message)
        self.report = report


def missing_extra(what: str, extra: str) -> RequirementError:
    """The error for an absent package, with the line that installs it."""
    return RequirementError(
        f"{what} is not installed. In edgecnn's source folder, run: pip install '.[{extra}]'"
    )


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits in a one-line message."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:400]


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    """Raise `InputError` unless `value` is one of `choices`."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}; got {value!r}")


def check_positive(name: str, value: float | None) -> None:
    """Raise `InputError` if `value` is given, and is not a finite number above 0."""
    if value is not None and not 0 < value < float("inf"):
        raise InputError(f"{name} must be above 0; got {value}")


def check_count(name: str, value: object, most: int) -> None:
    """Raise `InputError` unless `value` is a whole number from 1 to `most`."""
    if type(value) is not int or not 1 <= value <= most:
        raise InputError(f"{name} must be a whole number from 1 to {most:,}; got {value!r}")
