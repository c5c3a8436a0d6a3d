"""`edgecnn doctor`."""

from typing import TYPE_CHECKING

from typer import Exit

import edgecnn

from . import options as shared

if TYPE_CHECKING:
    from ..measure.installation import Diagnosis


def doctor(as_json: shared.Json = False) -> None:
    """Explain this installation."""
    from .output import present

    raise Exit(1 if present(edgecnn.doctor, _show, as_json).problems else 0)


def _show(found: "Diagnosis") -> None:
    from .output import print_lines

    facts = {
        "Python": found.python,
        "Packages": _listed(found.packages),
        "ONNX Runtime": _listed(found.runtime_wheels),
        **{f"Provider {name}": state for name, state in found.providers.items()},
        "CUDA libraries": _listed(found.cuda_libraries),
        "Processor": found.processor,
        "Features": ", ".join(found.features) or "none known",
        "Usable cores": found.usable_cores,
        "ORT telemetry": "off" if found.telemetry_off else "as ORT_DISABLE_TELEMETRY sets it",
    }
    print_lines(f"{name:<19}{fact}" for name, fact in facts.items())
    print_lines(["", *([f"Problem: {text}" for text in found.problems] or ["No problems."])])


def _listed(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items()) or "none"
