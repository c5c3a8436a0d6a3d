"""The machine that a timing holds for."""

from __future__ import annotations

import platform
import sys
from dataclasses import dataclass
from pathlib import Path

from ..runtime.cores import usable_cores

_FEATURES = (
    *("avx2", "avx_vnni", "avx512f", "avx512_vnni", "avx512_bf16", "amx_int8"),
    *("asimd", "asimddp", "i8mm", "sve"),
)


@dataclass(frozen=True)
class Machine:
    """`features` lists the instruction sets that decide a CNN's speed, where Linux tells them."""

    processor: str
    features: tuple[str, ...]
    cores: int
    system: str
    onnxruntime: str
    gpu: str | None = None
    library: str | None = None

    def __str__(self) -> str:
        features = f" ({', '.join(self.features)})" if self.features else ""
        parts = (self.gpu, self.processor + features, f"{self.cores} cores", self.system)
        return ", ".join([*filter(None, parts), self.library or f"ONNX Runtime {self.onnxruntime}"])


def processor() -> tuple[str, tuple[str, ...]]:
    """The processor's name and features."""
    info = _proc("/proc/cpuinfo")
    flags = (info.get("flags") or info.get("Features") or "").split()
    name = info.get("model name") or info.get("Model") or platform.processor() or platform.machine()
    return name, tuple(feature for feature in _FEATURES if feature in flags)


def this_machine(gpu: str | None = None, library: str | None = None) -> Machine:
    """This machine, with the `gpu` that ran, or a `library` other than ONNX Runtime."""
    from ..runtime.session import ort  # `doctor` needs this file where that import fails

    system = f"{platform.system()} {platform.machine()}"
    return Machine(*processor(), usable_cores(), system, ort.__version__, gpu, library)


def peak_memory() -> int | None:
    """The most bytes that this process has had resident. None on Windows."""
    # Linux's ru_maxrss starts from the parent's peak; VmHWM starts afresh.
    if peak := _proc("/proc/self/status").get("VmHWM"):
        return int(peak.split()[0]) * 1024
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _proc(name: str) -> dict[str, str]:
    lines = Path(name).read_text().splitlines() if Path(name).exists() else []
    return {key.strip(): value.strip() for key, _, value in (s.partition(":") for s in lines)}
