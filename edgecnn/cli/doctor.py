"""`edgecnn doctor`."""

from typer import Exit

import edgecnn

from . import options as shared


def doctor(as_json: shared.Json = False) -> None:
    """Explain this installation."""
    from .output import print_json, print_lines

    found = edgecnn.doctor()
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
    if as_json:
        print_json(found)
    else:
        print_lines(f"{name:<16}{fact}" for name, fact in facts.items())
        print_lines(["", *([f"Problem: {text}" for text in found.problems] or ["No problems."])])
    raise Exit(bool(found.problems))


def _listed(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items()) or "none"
